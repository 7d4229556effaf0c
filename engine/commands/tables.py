"""The `label` command, and the flags by which other commands take labels."""

import argparse
from pathlib import Path
from typing import Any

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.output import SUCCESS, emit
from engine.commands.remedies import REMEDIES
from engine.errors import SlideScoutError
from engine.notes import worded
from engine.records.tables import COLUMN_ROLES, Columns

_TABLE = "a CSV, TSV or Excel table, with a column of slide names and others such as patient, label"


def add_label_command(commands: Commands) -> None:
    """Add `label`."""
    parser = add_command(commands, "label", label)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("table", nargs="?", type=Path, metavar="TABLE", help=_TABLE)
    action.add_argument(
        "--undo", action="store_true", help="take back the last table that was applied"
    )
    _add_column_option(parser)


def add_label_options(parser: argparse.ArgumentParser) -> None:
    """Let a command that adds files label them too."""
    parser.add_argument("--labels", type=Path, metavar="TABLE", help=_TABLE)
    _add_column_option(parser)
    parser.add_argument(
        "--folders-as",
        metavar="COLUMN",
        help="take labels from folders' names: a column for each folder down to the file's own, "
        "such as label or split/label/patient, with - for a folder to pass over",
    )


def label_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags, as arguments for the archive."""
    return {"labels": args.labels, "columns": _columns(args), "folders_as": args.folders_as}


def label(args: argparse.Namespace) -> int:
    """Label the archive's slides from a table, or undo the last table."""
    archive, columns = open_archive(args), _columns(args)
    if args.undo and columns:
        raise SlideScoutError("--undo takes no --column. Undo first, and then apply the table.")
    notes = (
        archive.undo_labels() if args.undo else archive.apply_labels(args.table, columns=columns)
    )
    lines = [worded(note, REMEDIES) for note in notes]
    emit(args, {"notes": lines}, "\n".join(lines))
    return SUCCESS


def _add_column_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=HEADER",
        help=f"which of the table's columns holds ROLE, one of {', '.join(COLUMN_ROLES)}. With "
        "no HEADER, none does; may be repeated (default: they are known by their headers)",
    )


def _columns(args: argparse.Namespace) -> Columns:
    columns: dict[str, str] = {}
    for text in args.column:
        role, equals, heading = (part.strip() for part in text.partition("="))
        if not equals or columns.setdefault(role, heading) != heading:
            raise SlideScoutError(f"--column {text}: give each role once, as in hospital=site.")
    return columns
