"""The region search command."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.commands.common import Commands, add_command, given_flags, open_archive
from engine.commands.output import Answer, answer_each, table_text, warn
from engine.errors import SlideScoutError
from engine.limits import read_mpp
from engine.progress import OnProgress

if TYPE_CHECKING:
    from engine.archive import Archive
    from engine.records.regions import Hit, SearchResult, SlideRegion


_TISSUE = {"same_tissue": "same", "unchecked": "likely", "weak": "weak"}
_REMARKS = {"mirrored": "mirrored", "by_label": "ranked by its label"}


def register(commands: Commands) -> None:
    """Add `search`."""
    parser = add_command(commands, "search", search)
    parser.add_argument(
        "queries", nargs="+", metavar="QUERY", help="an image, a region or, with --on, annotations"
    )
    parser.add_argument("-k", type=int, default=10, metavar="N", help="hits a query (10)")
    parser.add_argument("--mpp", default="", metavar="X", help="the images' µm/px, if known")
    parser.add_argument("--site", metavar="S", help="only slides of this site")
    parser.add_argument("--label", metavar="L", help="only slides with this label")
    parser.add_argument(
        "--exclude-patient",
        action="append",
        default=[],
        metavar="P",
        help="no slide of this patient; may be repeated",
    )
    for flag, metavar, meaning in (
        ("--where", "COLUMN=VALUE", "only slides with this value, or another given for its column"),
        ("--like", "EXAMPLE", "an image, SLIDE_ID[@X,Y,WIDTH,HEIGHT[,ANGLE]] or a hit's id"),
        ("--unlike", "EXAMPLE", "the same, of what is not wanted"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated"
        )
    parser.add_argument("--by", metavar="COLUMN", help="similar with respect to this label (none)")
    parser.add_argument("--per-patient", type=int, metavar="N", help="most similar hits a patient")
    parser.add_argument("--in", dest="in_slide", metavar="SLIDE_ID", help="only this slide")
    parser.add_argument(
        "--on", metavar="SLIDE_ID", help="the queries are QuPath or ASAP files drawn on this slide"
    )
    parser.add_argument(
        "--set", "--method", dest="embedding_set", metavar="NAME", help="a set's name or a method"
    )


def search(args: argparse.Namespace) -> int:
    """Find an image's tissue in the archive, and tissue like it."""
    mpp = read_mpp(args.mpp, "--mpp", picture=True)
    where = _conditions(args.where)
    archive = open_archive(args)
    archive.regions.require(args.embedding_set)  # An empty archive is told of once.

    def ask(name: str, query: "str | SlideRegion", _: OnProgress) -> Answer:
        given = given_flags(args, "k", "site", "label", "in_slide", "embedding_set")
        given |= given_flags(args, "like", "unlike", "by", "per_patient")
        left_out = tuple(args.exclude_patient)
        result = archive.search(query, **given, mpp=mpp, exclude_patient=left_out, where=where)
        for note in result.notes:
            warn(f"note: {name}: {note}")
        return _answer(archive, name, result)

    queries: list[tuple[str, Callable[[OnProgress], Answer]]] = []
    for path in args.queries:
        try:
            queries += [(name, partial(ask, name, q)) for name, q in _queries(archive, args, path)]
        except SlideScoutError as error:
            queries.append((path, partial(_refuse, error)))
    return answer_each(args, queries, seconds=0.0)


def _conditions(given: list[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for condition in given:
        column, equals, value = condition.partition("=")
        if not equals:
            raise SlideScoutError(f"--where {condition} has no value. Write COLUMN=VALUE.")
        where.setdefault(column, []).append(value)
    return where


def _queries(
    archive: "Archive", args: argparse.Namespace, path: str
) -> list[tuple[str, "str | SlideRegion"]]:
    """The queries in one file: the image itself, or each of its annotations."""
    if args.on is None:
        return [(path, path)]
    shapes = enumerate(archive.regions.annotated(args.on, Path(path)), 1)
    return [(f"{path}: {number}. {name}", region) for number, (name, region) in shapes]


def _refuse(error: SlideScoutError, _: OnProgress) -> Answer:
    raise error


def _answer(archive: "Archive", name: str, result: "SearchResult") -> Answer:
    hits = [_hit_fields(archive, hit) for hit in result.hits]
    header = ("tissue", "slide", "label", "score", "id", "")
    rows = [
        (
            next((word for field, word in _TISSUE.items() if hit[field]), "similar"),
            hit["slide_id"],
            hit["label"],
            f"{hit['score']:.2f}",
            hit["id"],
            ", ".join(word for field, word in _REMARKS.items() if hit[field]),
        )
        for hit in hits
    ]
    text = f"{name}  ({result.seconds:.2f} s)\n"
    if result.nothing_alike:
        text += "Nothing in other patients is much like this. These are only the nearest.\n"
    text += table_text(header, rows) if rows else "No hits."
    fields = {"query": name, "seconds": result.seconds, "mpp": result.query_mpp, "hits": hits}
    return fields | {"notes": result.notes}, text


def _hit_fields(archive: "Archive", hit: "Hit") -> dict[str, Any]:
    slide = archive.slide(hit.slide_id)
    return {
        "id": hit.id,
        "slide_id": hit.slide_id,
        "score": hit.score,
        "same_tissue": hit.same_tissue,
        "unchecked": hit.unchecked,
        "part": hit.part,
        "own_patient": hit.own_patient,
        "weak": hit.weak,
        "by_label": hit.by_label,
        **vars(hit.region),
        "corners": hit.region.corners,
        "patient": slide.patient,
        "site": slide.site,
        "label": slide.label,
    }
