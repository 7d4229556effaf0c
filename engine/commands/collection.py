"""Commands that change or list what an archive holds."""

import argparse
from pathlib import Path

from engine.commands.common import Commands, add_command, given_flags, open_archive
from engine.commands.output import (
    SUCCESS,
    emit,
    emit_table,
    exit_status,
    print_notes,
    report_files,
    warn,
    with_progress,
)
from engine.commands.tables import add_label_command, add_label_options, label_options
from engine.limits import read_mpp
from engine.notes import Remedy
from engine.records.cases import doubt_fields
from engine.records.sets import REGION_METHODS, ROLES
from engine.records.slides import NAMED_COLUMNS

_SLIDE_FIELDS = (
    "slide_id",
    *NAMED_COLUMNS,
    "mpp",
    "columns",
    "generated",
    "warnings",
    "content_id",
)


def register(commands: Commands) -> None:
    """Add `index`, `slides`, `label`, `remove` and `sets`."""
    parser = add_command(commands, "index", index)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="slides, or folders of them"
    )
    add_label_options(parser)
    parser.add_argument("--mpp", default="", metavar="X", help="µm/px of slides that state none")
    parser.add_argument("--encoder", metavar="NAME", help="resnet18 in a new archive")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="the encoder's weights")
    parser.add_argument("--method", choices=REGION_METHODS, help="dense in a new archive")
    parser.add_argument("--finest-mpp", default="", metavar="X", help="finest scale; 2 at first")
    parser.add_argument("--stride", type=int, metavar="PX", help="between anchors; 60 at first")
    parser.add_argument("--workers", type=int, metavar="N", help="local processes, one a GPU")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to encode through")

    add_command(commands, "slides", slides)
    add_label_command(commands)
    add_command(commands, "remove", remove).add_argument(
        "ids", nargs="+", metavar="SLIDE_ID", help="as `slides` lists them"
    )
    parser = add_command(commands, "sets", sets)
    for role, purpose in ROLES.items():
        flags = [f"--{role}", *(["--default"] if role == "similar" else [])]
        parser.add_argument(*flags, metavar="NAME", help=f"use this set to {purpose}")
    parser.add_argument("--remove", metavar="NAME", help="delete this set; slides and labels stay")


def index(args: argparse.Namespace) -> int:
    """Add slides from files and folders."""
    archive = open_archive(args, create=True)
    given = given_flags(args, "encoder", "weights", "method", "stride", "workers", "scheduler")
    given |= label_options(args)
    mpp, finest = read_mpp(args.mpp, "--mpp"), read_mpp(args.finest_mpp, "--finest-mpp")
    report = with_progress(archive.index, args.paths, **given, mpp=mpp, finest_mpp=finest)
    return report_files(args, report)


def slides(args: argparse.Namespace) -> int:
    """List the archive's slides."""
    archive = open_archive(args)
    default = archive.sets.serving("similar")
    anchors = archive.sets.vector_counts(default.name) if default else {}
    predicted = archive.cases.predictions(quick=True)
    rows = [
        {
            **{name: vars(slide)[name] for name in _SLIDE_FIELDS},
            "path": str(slide.path),
            "predicted_label": (guess := predicted.get(slide.slide_id)) and guess.label,
            **doubt_fields(guess),
            "anchors": anchors.get(slide.slide_id, 0),
        }
        for slide in archive.slides()
    ]
    if not rows:
        warn(f"{archive.path} has no slides yet. Add some with `slidescout index`.")
        return SUCCESS
    for row in () if args.json else rows:
        if (guess := predicted.get(str(row["slide_id"]))) and guess.doubts:
            row["predicted_label"] = f"{guess.label} ({guess.doubts})"
    shown = ("slide_id", "patient", "site", "label", "predicted_label", "mpp", "anchors")
    return emit_table(args, rows, shown, [[row[name] for name in shown] for row in rows])


def remove(args: argparse.Namespace) -> int:
    """Remove slides from the archive. Their files stay, unless they were uploaded to it."""
    archive = open_archive(args)
    known = {slide.slide_id for slide in archive.slides()}
    present = [slide_id for slide_id in args.ids if slide_id in known]
    print_notes(archive.remove(present))
    for slide_id in args.ids:
        status = "removed" if slide_id in known else "failed"
        emit(args, {"slide_id": slide_id, "status": status}, f"{status:7}  {slide_id}")
        if slide_id not in known:
            warn(f"error: The archive has no slide {slide_id!r}. {Remedy.LIST_SLIDES.value}")
    return exit_status(len(present), len(args.ids) - len(present))


def sets(args: argparse.Namespace) -> int:
    """List the sets and their roles, give a role to another set, or remove one."""
    archive = open_archive(args)
    chosen = {role: name for role in ROLES if (name := getattr(args, role))}
    for role, name in chosen.items():
        archive.sets.check(role, name)
    if args.remove:
        archive.sets.remove(args.remove)
    # Last to first, since choosing for similar tissue also chooses what locates.
    for role, name in reversed(chosen.items()):
        print_notes(with_progress(archive.sets.use, role, name).notes)
    every, named = archive.sets.all(), ("name", "method", "encoder", "slides", "roles", "serves")
    lines = (
        {name: vars(s)[name] for name in named} | {"default": "similar" in s.serves} for s in every
    )
    rows = [
        (s.name, f"{s.slides:,}", ", ".join(s.serves) or None, ", ".join(s.roles)) for s in every
    ]
    return emit_table(args, lines, ("set", "slides", "serves", "can serve"), rows)
