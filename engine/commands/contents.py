"""Commands that change or list what an archive holds."""

import argparse
from pathlib import Path

from engine.commands.common import (
    ENCODER,
    WEIGHTS,
    Commands,
    add_command,
    given_flags,
    open_archive,
)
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
from engine.records.sets import REGION_METHODS, ROLES, EmbeddingSet
from engine.records.slides import ASSUMED_MPP, NAMED_COLUMNS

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
    _add_index_flags(add_command(commands, "index", index))
    add_command(commands, "slides", slides)
    add_label_command(commands)
    add_command(commands, "remove", remove).add_argument(
        "ids", nargs="+", metavar="SLIDE_ID", help="as `slides` lists them"
    )
    parser = add_command(commands, "sets", sets)
    for role, purpose in ROLES.items():
        flags = [f"--{role}", *(["--default"] if role == "similar" else [])]
        parser.add_argument(*flags, metavar="NAME", help=f"use this set to {purpose}")
    parser.add_argument(
        "--remove", metavar="NAME", help="delete this set and its model; slides and labels stay"
    )


def _add_index_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="slides, or folders of them"
    )
    parser.add_argument(
        "--mpp",
        default="",
        metavar="X",
        help=f"the µm/px of slides that state none (default: {ASSUMED_MPP:g} is assumed)",
    )
    add_label_options(parser)

    add = parser.add_argument_group(
        "choosing the set",
        "Each of these defaults to that of the set that finds similar tissue. Other values fill "
        "another set, which is searched once `sets --similar` names it.",
    ).add_argument
    add("--encoder", metavar="NAME", help=f"{ENCODER} (in a new archive: resnet18)")
    add("--weights", type=Path, metavar="FILE", help=WEIGHTS)
    add(
        "--method",
        choices=REGION_METHODS,
        help="dense is SlideScout's own; urica is the paper's, and far slower "
        f"(in a new archive: {REGION_METHODS[0]})",
    )
    add(
        "--finest-mpp",
        default="",
        metavar="X",
        help="the finest scale to index, in µm/px. Finer finds high-power fields better, and each "
        f"halving takes four times as long (in a new archive: {EmbeddingSet.mpp:g})",
    )
    add(
        "--stride",
        type=int,
        metavar="PX",
        help=f"the spacing of anchors, 16 to 224 (in a new archive: {EmbeddingSet.stride})",
    )

    add = parser.add_argument_group(
        "encoding in other processes", "Both need Dask. By default this process encodes."
    ).add_argument
    add("--workers", type=int, metavar="N", help="start N workers on this computer, one a GPU")
    add("--scheduler", metavar="ADDRESS", help="use a running scheduler, such as tcp://HOST:8786")


def index(args: argparse.Namespace) -> int:
    """Add slides from files and folders.

    The slides stay where they are. Run it again to go on, or to take in new files.
    """
    archive = open_archive(args, create=True)
    given = given_flags(args, "encoder", "weights", "method", "stride", "workers", "scheduler")
    given |= label_options(args)
    mpp, finest = read_mpp(args.mpp, "--mpp"), read_mpp(args.finest_mpp, "--finest-mpp")
    report = with_progress(archive.index, args.paths, **given, mpp=mpp, finest_mpp=finest)
    return report_files(args, report)


def slides(args: argparse.Namespace) -> int:
    """List the archive's slides, with their labels."""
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
    header = ("slide", "patient", "site", "label", "predicted", "µm/px", "vectors")
    return emit_table(args, rows, header, [[row[name] for name in shown] for row in rows])


def remove(args: argparse.Namespace) -> int:
    """Remove slides from the archive.

    Their labels go too, with the past searches and ratings that show them. Their files stay,
    unless they were uploaded.
    """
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
    """List the sets and their roles, give a role to another set, or remove one.

    Slides that a set lacks are encoded before it takes a role. --similar also gives the role of
    --locate to that set's keypoints.
    """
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
    return emit_table(args, lines, ("set", "slides", "roles now", "possible roles"), rows)
