"""The command that checks a cohort."""

import argparse
from dataclasses import asdict
from typing import Any

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.output import SUCCESS, emit, print_notes, warn, with_progress
from engine.records.audits import AuditFinding
from engine.records.regions import SlideRegion

_DECISIONS = {
    "resolve": "record that these findings have been dealt with",
    "dismiss": "record that these findings are no fault",
    "reopen": "list these findings as open again",
}


def register(commands: Commands) -> None:
    """Add `audit`."""
    choice = add_command(commands, "audit", audit).add_mutually_exclusive_group()
    choice.add_argument(
        "--all", action="store_true", help="list resolved and dismissed findings too"
    )
    for name, effect in _DECISIONS.items():
        choice.add_argument(f"--{name}", nargs="+", action="extend", metavar="ID", help=effect)


def audit(args: argparse.Namespace) -> int:
    """Find repeated tissue, conflicting labels, leaks between splits, and outliers.

    It changes no slide and no label. Each finding is listed under its ID.
    """
    auditor = open_archive(args).audit
    for decision in _DECISIONS:
        if ids := vars(args)[decision]:
            getattr(auditor, decision)(ids)
            return _print(args, [finding for finding in auditor.findings() if finding.id in ids])
    report = with_progress(auditor.run)
    _print(args, auditor.findings() if args.all else list(report.findings))
    print_notes(report.notes)
    warn(report.summary)
    return SUCCESS


def _print(args: argparse.Namespace, findings: list[AuditFinding]) -> int:
    for finding in findings:
        state = "" if finding.state == "open" else f" ({finding.state})"
        emit(args, _fields(finding), f"{finding.id}  {finding.kind:14}  {finding.message}{state}")
    return SUCCESS


def _fields(finding: AuditFinding) -> dict[str, Any]:
    fields = asdict(finding)
    for name in ("regions", "close_ups"):
        places = map(SlideRegion, finding.slides, getattr(finding, name))
        fields[name] = [place.id for place in places]
    return fields
