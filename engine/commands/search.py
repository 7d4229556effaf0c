"""The region search command."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from engine.commands.common import Commands, add_command, given_flags, open_archive
from engine.commands.exporting import add_export_flags
from engine.commands.finding import (
    Ask,
    add_example_flags,
    add_filter_flags,
    answer_and_export,
    filters_of,
)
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
        "queries",
        nargs="+",
        metavar="QUERY",
        help="an image file, or a region written as for --like. Each is searched for on its own",
    )
    add_example_flags(parser)
    parser.add_argument(
        "--on",
        metavar="SLIDE_ID",
        help="each QUERY is an annotation file drawn on this slide: search for each shape in it",
    )
    parser.add_argument(
        "--by",
        metavar="COLUMN",
        help="learn from this label column which value the query looks like, and put slides with "
        "that value first (default: none, which ranks by looks alone)",
    )
    parser.add_argument(
        "--set",
        "--method",
        dest="embedding_set",
        metavar="NAME",
        help="a set, as `sets` lists it, or the method dense or urica (default: the set that "
        "finds similar tissue)",
    )
    add_filter_flags(parser)
    add_export_flags(parser)


def search(args: argparse.Namespace) -> int:
    """Find the same tissue as an image or a region, and then similar tissue."""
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
