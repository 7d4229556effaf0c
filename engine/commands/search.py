"""The region search command."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from engine.commands.common import Commands, add_command, given_flags, open_archive
from engine.commands.exporting import add_export_flags
from engine.commands.finding import Ask, add_filter_flags, answer_and_export, filters_of
from engine.errors import SlideScoutError
from engine.limits import read_mpp
from engine.progress import OnProgress

if TYPE_CHECKING:
    from engine.archive import Archive
    from engine.records.regions import SearchResult, SlideRegion


def register(commands: Commands) -> None:
    """Add `search`."""
    parser = add_command(commands, "search", search)
    parser.add_argument(
        "queries", nargs="+", metavar="QUERY", help="an image, a region or, with --on, annotations"
    )
    parser.add_argument("--mpp", default="", metavar="X", help="the images' µm/px, if known")
    add_filter_flags(parser)
    for flag, meaning in (
        ("--like", "an image, SLIDE_ID[@X,Y,WIDTH,HEIGHT[,ANGLE]] or a hit's id"),
        ("--unlike", "the same, of what is not wanted"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar="EXAMPLE", help=f"{meaning}; may be repeated"
        )
    parser.add_argument("--by", metavar="COLUMN", help="similar with respect to this label (none)")
    parser.add_argument(
        "--on", metavar="SLIDE_ID", help="the queries are annotation files drawn on this slide"
    )
    parser.add_argument(
        "--set", "--method", dest="embedding_set", metavar="NAME", help="a set's name or a method"
    )
    add_export_flags(parser)


def search(args: argparse.Namespace) -> int:
    """Find an image's tissue in the archive, and tissue like it."""
    mpp = read_mpp(args.mpp, "--mpp", picture=True)
    given = filters_of(args) | given_flags(args, "like", "unlike", "by", "embedding_set")
    archive = open_archive(args)
    archive.regions.require(args.embedding_set)  # An empty archive is told of once.

    def ask(query: "str | SlideRegion", _: OnProgress) -> "SearchResult":
        return archive.search(query, **given, mpp=mpp)

    queries: list[tuple[str, Ask]] = []
    for path in args.queries:
        try:
            queries += [
                (name, partial(ask, query)) for name, query in _queries(archive, args, path)
            ]
        except SlideScoutError as error:
            queries.append((path, partial(_refuse, error)))
    return answer_and_export(archive, args, queries)


def _queries(
    archive: "Archive", args: argparse.Namespace, path: str
) -> list[tuple[str, "str | SlideRegion"]]:
    """The queries in one file: the image itself, or each of its annotations."""
    if args.on is None:
        return [(path, path)]
    shapes = enumerate(archive.regions.annotated(args.on, Path(path)), 1)
    return [(f"{path}: {number}. {name}", region) for number, (name, region) in shapes]


def _refuse(error: SlideScoutError, _: OnProgress) -> NoReturn:
    raise error
