"""Why the rows of a table may have missed their slides."""

from collections.abc import Iterable, Sequence

from engine.exchange.tables import LabelRow, LabelTable
from engine.naming import folded
from engine.notes import Note, Remedy
from engine.records.slides import SlideRecord

_ROWS_TRIED = 50


def other_ways_to_match(
    table: LabelTable, slides: Sequence[SlideRecord], *, none_matched: bool
) -> list[str]:
    """A table of patients may name slides under an odd header, and one of samples only patients."""
    if table.by_patient:
        # Small numbers are as likely to be ages or grades.
        ids = {slide.slide_id for slide in slides if not slide.slide_id.isdigit()}
        cells = (cell for row in table.rows[:_ROWS_TRIED] for cell in row.labels.columns.items())
        if column := next((name for name, value in cells if value in ids), None):
            cause = f"Each row is taken for all slides of its patient, but {column} names slides."
            return [Note(cause, Remedy.CHOOSE_COLUMN)]
    elif none_matched:
        patients = {folded(row.labels.patient) for row in table.rows} - {""}
        if not patients.isdisjoint(folded(slide.patient) for slide in slides):
            cause = "No row names a slide, but some name patients. To go by those, unset the slide."
            return [Note(cause, Remedy.CHOOSE_COLUMN)]
    return []


def lost_zeros(rows: Iterable[LabelRow], slide_ids: Iterable[str]) -> list[str]:
    """Excel turns `007` into `7`. The two are different ids, but the user should hear of it."""
    bare = {slide_id.lstrip("0"): slide_id for slide_id in slide_ids if slide_id.isdigit()}
    return [
        f"{row.names[0]} in {row.place} and slide {bare[number]}"
        for row in rows
        if (number := row.names[0].lstrip("0")) in bare
    ]
