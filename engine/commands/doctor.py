"""The command that checks the installation and the archive."""

import argparse
from collections.abc import Iterator

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.output import PARTLY_FAILED, SUCCESS, emit
from engine.locations import default_archive
from engine.records.findings import Finding


def register(commands: Commands) -> None:
    """Add `doctor`."""
    add_command(commands, "doctor", doctor).add_argument(
        "--restore",
        action="store_true",
        help="replace a missing, damaged or outdated catalog with the archive's own copy",
    )


def doctor(args: argparse.Namespace) -> int:
    """Check the installation and the archive, and repair what can be made again."""
    status = SUCCESS
    for finding in _findings(args):
        emit(args, vars(finding), f"{finding.status:8}  {finding.check}: {finding.detail}")
        if finding.status == "problem":
            status = PARTLY_FAILED
    return status


def _findings(args: argparse.Namespace) -> Iterator[Finding]:
    from engine.archive import Archive

    yield from Archive.upkeep.check_installation()
    if args.restore:
        yield Archive.upkeep.restore_catalog(args.archive or default_archive())
    yield from open_archive(args).doctor.check_and_repair()
