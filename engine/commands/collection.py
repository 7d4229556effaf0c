"""Commands that change or list what an archive holds."""

import argparse
from pathlib import Path

from engine.commands.common import Commands, add_command, open_archive
from engine.commands.output import (
    SUCCESS,
    emit,
    exit_status,
    print_notes,
    report_files,
    table_text,
    warn,
    with_progress,
)
from engine.limits import read_mpp
from engine.records.sets import REGION_METHODS, ROLES


def register(commands: Commands) -> None:
    """Add `index`, `slides`, `label`, `remove` and `sets`."""
    parser = add_command(commands, "index", index)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="slides, or folders of them"
    )
    parser.add_argument("--labels", type=Path, metavar="TABLE", help="a CSV, TSV or xlsx table")
    parser.add_argument("--mpp", default="", metavar="X", help="µm/px of slides that state none")
    parser.add_argument("--encoder", metavar="NAME", help="resnet18 in a new archive")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="the encoder's weights")
    parser.add_argument("--method", choices=REGION_METHODS, help="dense in a new archive")
    parser.add_argument("--finest-mpp", default="", metavar="X", help="finest scale; 2 at first")
    parser.add_argument("--stride", type=int, metavar="PX", help="between anchors; 60 at first")
    parser.add_argument("--workers", type=int, metavar="N", help="local processes, one a GPU")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to encode through")

    add_command(commands, "slides", slides)
    add_command(commands, "label", label).add_argument(
        "table", type=Path, metavar="TABLE", help="CSV, TSV or xlsx"
    )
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
    report = with_progress(
        archive.index,
        args.paths,
        labels=args.labels,
        mpp=read_mpp(args.mpp, "--mpp"),
        encoder=args.encoder,
        weights=args.weights,
        method=args.method,
        finest_mpp=read_mpp(args.finest_mpp, "--finest-mpp"),
        stride=args.stride,
        workers=args.workers,
        scheduler=args.scheduler,
    )
    return report_files(args, report)


def slides(args: argparse.Namespace) -> int:
    """List the archive's slides."""
    archive = open_archive(args)
    default = archive.sets.serving("similar")
    anchors = archive.sets.vector_counts(default.name) if default else {}
    predicted = archive.cases.predictions()
    rows = [
        {
            "slide_id": slide.slide_id,
            "path": str(slide.path),
            "patient": slide.patient,
            "site": slide.site,
            "hospital": slide.hospital,
            "label": slide.label,
            "predicted_label": (guess := predicted.get(slide.slide_id)) and guess.label,
            "unusual": bool(guess and guess.unusual),
            "unsure": bool(guess and guess.unsure),
            "mpp": slide.mpp,
            "anchors": anchors.get(slide.slide_id, 0),
            "columns": dict(slide.columns),
            "generated": slide.generated,
            "warnings": slide.warnings,
            "content_id": slide.content_id,
        }
        for slide in archive.slides()
    ]
    shown = ("slide_id", "patient", "site", "label", "predicted_label", "mpp", "anchors")
    if not rows:
        warn(f"{archive.path} has no slides yet. Add some with `slidescout index`.")
    elif args.json:
        for row in rows:
            emit(args, row, "")
    else:
        for row, guess in ((row, predicted.get(str(row["slide_id"]))) for row in rows):
            if guess and guess.marks:
                row["predicted_label"] = f"{guess.label} ({guess.marks})"
        print(table_text(shown, [[row[name] for name in shown] for row in rows]))
    return SUCCESS


def label(args: argparse.Namespace) -> int:
    """Label the archive's slides from a table."""
    notes = open_archive(args).apply_labels(args.table)
    emit(args, {"notes": notes}, "\n".join(notes))
    return SUCCESS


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
            warn(
                f"error: The archive has no slide {slide_id!r}. `slidescout slides` lists the ids."
            )
    return exit_status(len(present), len(args.ids) - len(present))


def sets(args: argparse.Namespace) -> int:
    """List the sets and their roles, give a role to another set, or remove one."""
    archive = open_archive(args)
    if args.remove:
        archive.sets.remove(args.remove)
    # Last to first, since choosing for similar tissue also chooses what locates.
    for role in reversed(ROLES):
        if name := getattr(args, role):
            print_notes(with_progress(archive.sets.use, role, name).notes)
    rows = []
    for one in archive.sets.all():
        fields = {name: getattr(one, name) for name in ("name", "method", "encoder", "slides")}
        fields |= {"default": "similar" in one.serves, "roles": one.roles, "serves": one.serves}
        rows.append(
            (one.name, f"{one.slides:,}", ", ".join(one.serves) or None, ", ".join(one.roles))
        )
        if args.json:
            emit(args, fields, "")
    if not args.json:
        print(table_text(("set", "slides", "serves", "can serve"), rows))
    return SUCCESS
