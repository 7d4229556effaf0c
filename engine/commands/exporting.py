"""The flags by which any command that finds hits takes them out."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.commands.output import (
    PARTLY_FAILED,
    SUCCESS,
    print_notes,
    warn,
    with_progress,
)
from engine.errors import SlideScoutError
from engine.limits import read_mpp

if TYPE_CHECKING:
    from engine.archive import Archive
    from engine.records.lists import HitList


def add_export_flags(parser: argparse.ArgumentParser) -> None:
    """Add `--export` and `--tiles`, and the flags that go with them."""
    add = parser.add_argument_group("taking the hits out").add_argument
    add(
        "--export",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write a .csv table, an .html hand-out, a .zip of outlines for QuPath or a .png "
        "figure, replacing any file of that name; may be repeated",
    )
    add("--title", metavar="TEXT", help="the hand-out's title")
    add("--quiz", action="store_true", help="the hand-out hides each diagnosis until clicked")
    add(
        "--identify",
        action="store_true",
        help="the hand-out or figure names patients and slides, which it otherwise withholds",
    )
    add(
        "--tiles",
        type=Path,
        metavar="DIR",
        help="add each hit as a PNG under DIR/CLASS/, and list it with its split in DIR/tiles.csv",
    )
    add(
        "--tile-size",
        type=int,
        metavar="N",
        help="squares of N px from each hit's centre (default: the whole hit, up to 1,024 px long)",
    )
    add("--tile-mpp", default="", metavar="X", help="the tiles' µm/px (default: to fit the hit)")
    add(
        "--tile-class",
        metavar="COLUMN",
        help="the label column that gives a tile's class, or `collection` for the collection's "
        "name (default: the concept, or else the slide's label)",
    )


def check_exports(archive: "Archive", args: argparse.Namespace) -> None:
    """Refuse flags that cannot be carried out, before any time is spent on searching."""
    kinds = {archive.exports.kind_of(path) for path in args.export}
    for flag, needs, given in (
        *((flag, "--export FILE.html", "html" in kinds) for flag in ("title", "quiz")),
        ("identify", "--export FILE.html", kinds & {"html", "png"}),
        *((flag, "--tiles DIR", args.tiles) for flag in ("tile_size", "tile_mpp", "tile_class")),
    ):
        if vars(args)[flag] and not given:
            raise SlideScoutError(f"--{flag.replace('_', '-')} goes with {needs}. Give that too.")
    if args.tiles:
        archive.exports.check_tiles(folder=args.tiles, **_tile_options(args))


def export(archive: "Archive", args: argparse.Namespace, lists: Sequence["HitList"]) -> int:
    """Write what the flags ask for, and return the exit status. One failure stops no other."""
    status = SUCCESS
    for path in args.export:
        try:
            archive.exports.write(
                lists, path, title=args.title, quiz=args.quiz, identify=args.identify
            )
            warn(f"Wrote {path}")
        except SlideScoutError as error:
            warn(f"error: {error}")
            status = PARTLY_FAILED
    if args.tiles:
        try:
            report = with_progress(archive.exports.tiles, lists, args.tiles, **_tile_options(args))
        except SlideScoutError as error:
            warn(f"error: {error}")
            return PARTLY_FAILED
        print_notes(report.notes)
        left_out = f", left out: {report.failed:,}" if report.failed else ""
        warn(f"Tiles written: {report.written:,}{left_out}. In {args.tiles} now: {report.total:,}.")
        status = PARTLY_FAILED if report.failed else status
    return status


def _tile_options(args: argparse.Namespace) -> dict[str, Any]:
    mpp = read_mpp(args.tile_mpp, "--tile-mpp", picture=True)
    return {"size": args.tile_size, "mpp": mpp, "column": args.tile_class}
