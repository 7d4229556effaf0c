"""The command that checks the installation and the archive."""

import argparse
import itertools

from engine.commands.support import (
    PARTLY_FAILED,
    SUCCESS,
    Commands,
    add_command,
    emit,
    open_archive,
)


def register(commands: Commands) -> None:
    """Add `doctor`."""
    add_command(commands, "doctor", doctor)


def doctor(args: argparse.Namespace) -> int:
    """Check the installation and the archive, and repair what can be derived."""
    from engine.services.health import check_installation

    status = SUCCESS
    archive = open_archive(args)
    for finding in itertools.chain(check_installation(), archive.health.check_and_repair()):
        emit(args, vars(finding), f"{finding.status:8}  {finding.check}: {finding.detail}")
        if finding.status == "problem":
            status = PARTLY_FAILED
    return status
