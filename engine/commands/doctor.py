"""The command that checks the installation and the archive."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.output import PARTLY_FAILED, SUCCESS, emit

if TYPE_CHECKING:
    from engine.services.installation import Finding


def register(commands: Commands) -> None:
    """Add `doctor`."""
    add_command(commands, "doctor", doctor)


def doctor(args: argparse.Namespace) -> int:
    """Check the installation and the archive, and repair what can be derived."""
    status = SUCCESS
    for finding in _findings(args):
        emit(args, vars(finding), f"{finding.status:8}  {finding.check}: {finding.detail}")
        if finding.status == "problem":
            status = PARTLY_FAILED
    return status


def _findings(args: argparse.Namespace) -> Iterator["Finding"]:
    from engine.services.installation import check_installation

    yield from check_installation()
    yield from open_archive(args).health.check_and_repair()
