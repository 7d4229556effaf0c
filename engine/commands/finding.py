"""What the commands that find regions share: their filters, and how they answer."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from engine.commands.common import given_flags
from engine.commands.exporting import check_exports, export
from engine.commands.output import Answer, answer_each, table_text, warn
from engine.conditions import read_conditions
from engine.progress import OnProgress

if TYPE_CHECKING:
    from engine.archive import Archive
    from engine.records.lists import HitList
    from engine.records.regions import SearchResult

Ask = Callable[[OnProgress], "SearchResult"]

_TISSUE = {"same_tissue": "same", "unchecked": "likely", "weak": "weak"}
_REMARKS = {"mirrored": "mirrored", "by_label": "ranked by its label"}


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say how many hits are wanted, and from which slides."""
    parser.add_argument("-k", type=int, default=10, metavar="N", help="hits a query (10)")
    for flag, metavar, meaning in (
        ("--site", "S", "only slides of this site"),
        ("--label", "L", "only slides with this label"),
    ):
        parser.add_argument(
            flag, action="append", metavar=metavar, help=f"{meaning}; may be repeated"
        )
    for flag, metavar, meaning in (
        ("--where", "COLUMN=VALUE", "only slides with one of these values; or 'COLUMN>NUMBER'"),
        ("--exclude-patient", "P", "no slide of this patient"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated"
        )
    parser.add_argument("--per-patient", type=int, metavar="N", help="most similar hits a patient")
    parser.add_argument("--in", dest="in_slide", metavar="SLIDE_ID", help="only this slide")


def filters_of(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags as the keywords of `Archive.search`."""
    where = read_conditions(args.where)
    given = given_flags(args, "k", "per_patient", "in_slide")
    for column, values in (("site", args.site or []), ("label", args.label or [])):
        if len(values) == 1 and column not in where:
            given[column] = values[0]
        elif values:
            where[column] = [*values, *where.get(column, [])]
    return given | {"where": where, "exclude_patient": tuple(args.exclude_patient)}


def answer_and_export(
    archive: "Archive",
    args: argparse.Namespace,
    queries: Sequence[tuple[str, Ask]],
) -> int:
    """Print each named query's hits, export them together, and return the exit status."""
    check_exports(archive, args)
    lists: list[HitList] = []

    def answer(name: str, ask: Ask, on_progress: OnProgress) -> Answer:
        result = ask(on_progress)
        for note in result.notes:
            warn(f"note: {name}: {note}")
        if args.export or args.tiles:
            lists.append(replace(result.listed(), name=name))
        fields = archive.exports.json_line(name, result)
        text = f"{name}  ({result.seconds:.2f} s)\n"
        if result.nothing_alike:
            text += "Nothing in other patients is much like this. These are only the nearest.\n"
        return fields, text + _hits_text(fields["hits"])

    asked = [(name, partial(answer, name, ask)) for name, ask in queries]
    status = answer_each(args, asked, seconds=0.0)
    return max(status, export(archive, args, lists)) if lists else status


def _hits_text(hits: Sequence[dict[str, Any]]) -> str:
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
    return table_text(("tissue", "slide", "label", "score", "id", ""), rows) if rows else "No hits."
