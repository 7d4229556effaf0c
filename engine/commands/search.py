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


def register(commands: Commands) -> None:
    """Add `search`."""
    parser = add_command(commands, "search", search)
    parser.add_argument("queries", nargs="+", metavar="IMAGE", help="or, with --on, annotations")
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
    archive = open_archive(args)
    archive.regions.require(args.embedding_set)  # An empty archive is told of once.

    def ask(name: str, query: "str | SlideRegion", _: OnProgress) -> Answer:
        given = given_flags(args, "k", "site", "label", "in_slide", "embedding_set")
        left_out = tuple(args.exclude_patient)
        result = archive.search(query, **given, mpp=mpp, exclude_patient=left_out)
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
    header = ("tissue", "slide", "label", "score", "x", "y", "width", "height", "angle", "")
    rows = [
        (
            next((word for field, word in _TISSUE.items() if hit[field]), "similar"),
            hit["slide_id"],
            hit["label"],
            f"{hit['score']:.2f}",
            *(round(hit[field]) for field in ("x", "y", "width", "height", "angle")),
            "mirrored" if hit["mirrored"] else "",
        )
        for hit in hits
    ]
    text = f"{name}  ({result.seconds:.2f} s)\n" + (
        table_text(header, rows) if rows else "No hits."
    )
    fields = {"query": name, "seconds": result.seconds, "mpp": result.query_mpp, "hits": hits}
    return fields | {"notes": result.notes}, text


def _hit_fields(archive: "Archive", hit: "Hit") -> dict[str, Any]:
    slide = archive.slide(hit.slide_id)
    return {
        "slide_id": hit.slide_id,
        "score": hit.score,
        "same_tissue": hit.same_tissue,
        "unchecked": hit.unchecked,
        "part": hit.part,
        "own_patient": hit.own_patient,
        "weak": hit.weak,
        **vars(hit.region),
        "corners": hit.region.corners,
        "patient": slide.patient,
        "site": slide.site,
        "label": slide.label,
    }
