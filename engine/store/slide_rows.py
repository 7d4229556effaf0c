"""The rows of the `slides` table: giving them ids, reading them and writing them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import msgspec

from engine.naming import folded
from engine.records.slides import NAMED_COLUMNS, Provenance, SlideRecord
from engine.store.rows import AMONG, Connection, write_changed

_FIELDS = [field.name for field in fields(SlideRecord)]
_COLUMNS = msgspec.json.Decoder(dict[str, str])
_PROVENANCE = msgspec.json.Decoder(Provenance)


def claim_id(wanted: str, taken: set[str]) -> str:
    """The `wanted` id, numbered if it is among the folded ids `taken`, which it then joins."""
    slide_id, number = wanted, 2
    while folded(slide_id) in taken:
        slide_id, number = f"{wanted}-{number}", number + 1
    taken.add(folded(slide_id))
    return slide_id


def read_slides(connection: Connection, where: str = "true", *values: object) -> list[SlideRecord]:
    """The slides that meet an SQL condition, by id."""
    query = f"SELECT {', '.join(_FIELDS)} FROM slides WHERE {where} ORDER BY slide_id"
    return [_record(row) for row in connection.execute(query, values).fetchall()]


def slides_among(connection: Connection, column: str, values: Collection[str]) -> list[SlideRecord]:
    """The slides that have one of those values in a column of the table."""
    return read_slides(connection, f"{column} {AMONG}", [*values])


def still_here(connection: Connection, slides: Mapping[str, SlideRecord]) -> set[str]:
    """The ids that name the same content now. Ask in the transaction that writes them."""
    now = dict(connection.execute("SELECT slide_id, content_id FROM slides").fetchall())
    return {slide_id for slide_id, slide in slides.items() if now.get(slide_id) == slide.content_id}


def write_slides(connection: Connection, slides: Sequence[SlideRecord]) -> None:
    """Store slides, with each patient, site, hospital and label spelt as the others have it."""
    # An edit may respell a value that only its own slide has.
    ids = [slides[0].slide_id] if len(slides) == 1 else []
    for column in NAMED_COLUMNS:
        if not (values := list(filter(None, (slide.value(column) for slide in slides)))):
            continue
        spelt = _spellings(connection, column, values, ids)
        slides = [
            slide if (value := slide.value(column)) is None or spelt[value] == value
            else replace(slide, **{column: spelt[value]})
            for slide in slides
        ]  # fmt: skip
    write_changed(connection, "slides", [_row(slide) for slide in slides])


def _spellings(
    connection: Connection, column: str, values: Sequence[str], ids: Sequence[str]
) -> Mapping[str, Any]:
    # DuckDB cannot fold as `folded` does, but it can rule out plain text that differs.
    others = connection.execute(
        f"SELECT DISTINCT {column} FROM slides WHERE slide_id NOT {AMONG} "
        f"AND (lower({column}) {AMONG} "
        f"OR regexp_matches({column}, '[^ -~]|  |^ | $'))",
        [ids, list({folded(value) for value in values})],
    ).fetchall()
    known = {folded(value): value for (value,) in others}
    return {value: known.setdefault(folded(value), value) for value in values}


def _record(row: Sequence[Any]) -> SlideRecord:
    values = dict(zip(_FIELDS, row, strict=True))
    values["origin"] = tuple(values["origin"])
    values["warnings"] = tuple(values["warnings"])
    values["columns"] = _COLUMNS.decode(values["columns"])
    values["provenance"] = _PROVENANCE.decode(values["provenance"])
    return SlideRecord(**values)


def _row(slide: SlideRecord) -> dict[str, Any]:
    row = {name: getattr(slide, name) for name in _FIELDS}
    return row | {
        name: msgspec.json.encode(row[name]).decode() for name in ("columns", "provenance")
    }
