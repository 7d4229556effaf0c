"""The commands that list, amend and export the memory bank."""

import argparse
from dataclasses import asdict

from engine.commands.common import (
    Commands,
    add_command,
    add_new_file_options,
    add_set_option,
    new_file,
    open_archive,
)
from engine.commands.output import SUCCESS, emit, emit_table, predicted_text
from engine.records.cases import doubts_text


def register(commands: Commands) -> None:
    """Add the memory bank's commands."""
    parser = add_command(commands, "bank", bank)
    parser.add_argument(
        "--unconfirmed", action="store_true", help="only slides with no confirmed label"
    )
    add_set_option(parser)

    parser = add_command(commands, "confirm", confirm)
    parser.add_argument("slide_id", metavar="SLIDE_ID", help="as `slides` lists it")
    parser.add_argument(
        "label",
        nargs="?",
        metavar="LABEL",
        help='its label, or "" for none (default: the predicted one)',
    )
    add_set_option(parser)

    parser = add_command(commands, "export", export)
    add_new_file_options(parser, ".csv or .parquet")
    parser.add_argument("--no-vectors", action="store_true", help="labels and predictions only")
    add_set_option(parser)


def bank(args: argparse.Namespace) -> int:
    """List the memory bank's slides, newest first, with their predicted labels."""
    entries = open_archive(args).cases.bank.entries(
        args.embedding_set, unconfirmed=args.unconfirmed
    )
    lines = (asdict(entry) | {"joined_at": entry.joined_at.isoformat()} for entry in entries)
    rows = [
        (
            entry.slide_id,
            entry.label,
            predicted_text(entry.predicted_label, entry.confidence),
            doubts_text(entry.unusual, entry.unsure),
            f"{entry.joined_at.astimezone():%Y-%m-%d %H:%M}"
            + (" (query)" if entry.by_query else ""),
        )
        for entry in entries
    ]
    return emit_table(args, lines, ("slide", "confirmed", "predicted", "doubts", "joined"), rows)


def confirm(args: argparse.Namespace) -> int:
    """Confirm a slide's predicted label, or give its true one."""
    view = open_archive(args).cases.bank
    label = view.confirm(args.slide_id, args.label, embedding_set=args.embedding_set)
    fields = {"slide_id": args.slide_id, "label": label or None}
    emit(args, fields, f"{args.slide_id}: {label or 'no label'}")
    return SUCCESS


def export(args: argparse.Namespace) -> int:
    """Write every slide's labels, predictions and vector to CSV or Parquet."""
    path = new_file(args)
    count = open_archive(args).cases.bank.export(
        path, vectors=not args.no_vectors, embedding_set=args.embedding_set
    )
    emit(args, {"path": str(path), "slides": count}, f"Wrote {count:,} slides to {path}.")
    return SUCCESS
