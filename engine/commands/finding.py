"""What the commands that find regions share: their filters, and how they answer."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from engine.commands.common import REGION, given_flags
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


def add_example_flags(parser: argparse.ArgumentParser) -> None:
    """Add `--like`, `--unlike` and the scale of those that are images."""
    for flag, meaning in (
        ("--like", f"an example: an image file, {REGION}"),
        ("--unlike", "a counter-example, in any of those forms"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar="EXAMPLE", help=f"{meaning}; may be repeated"
        )
    parser.add_argument(
        "--mpp",
        default="",
        metavar="X",
        help="the images' µm/px, not their magnification (default: it is worked out)",
    )


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say how many hits are wanted, and from which slides."""
    add = parser.add_argument_group("choosing the hits").add_argument
    add("-k", type=int, default=10, metavar="N", help="how many hits (default: %(default)s)")
    for flag, metavar, meaning in (
        ("--site", "S", "only slides of this site; repeat it for several"),
        ("--label", "L", "only slides with this label; repeat it for several"),
        (
            "--where",
            "COLUMN=VALUE",
            "only slides with this value in a label column, or in quotes 'COLUMN>NUMBER' (also <, "
            "<= and >=), such as 'mucin_share>10%%' once that concept is measured. Repeat it: any "
            "of one column's values will do, and every column and comparison must hold",
        ),
        (
            "--exclude-patient",
            "P",
            "leave out this patient, or this slide if it has no patient; may be repeated",
        ),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=meaning)
    add(
        "--per-patient",
        type=int,
        metavar="N",
        help="at most N hits of similar tissue from one patient (default: no limit)",
    )
    add("--in", dest="in_slide", metavar="SLIDE_ID", help="only this slide")


def filters_of(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags as the keywords of `Archive.search`."""
    where = read_conditions(args.where)
    given = given_flags(args, "k", "per_patient", "in_slide")
    for column, values in (("site", args.site), ("label", args.label)):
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
