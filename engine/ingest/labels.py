"""Giving slides their labels and scale, from tables, names and edits, keeping corrections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from engine.exchange.matching import LabelMatch
from engine.exchange.tcga import labels_from_name
from engine.ingest.undoing import beyond_undoing, undoable
from engine.naming import digest, folded, is_missing
from engine.records.slides import NAMED_COLUMNS, SlideLabels, SlideRecord, stated_values
from engine.store.folder import Store
from engine.wording import tally

Source = Literal["index", "table", "edit"]
"""A table that came with some files, a table applied on purpose, or the user's own hand."""


def with_labels(
    slide: SlideRecord, labels: SlideLabels | None, source: Source = "edit"
) -> SlideRecord:
    """The slide with those of the new values that their `source` may give."""
    if labels is None:
        return slide
    for column, text in stated_values(labels).items():
        value = None if is_missing(text, column) else text.strip()
        if source == "edit" or (value and _may_replace(slide, column, value, source)):
            slide = _with_value(slide, column, value, source)
    if labels.mpp is None or not (source == "edit" or _may_rescale(slide, labels.mpp, source)):
        return slide
    if source == "edit":
        slide = beyond_undoing(slide, "mpp")
    if slide.mpp_source in ("table", "edited") and slide.mpp != labels.mpp:
        slide = _remembering(slide, "mpp", str(slide.mpp))
    return replace(slide, mpp=labels.mpp, mpp_source="edited" if source == "edit" else "table")


def with_name_labels(slide: SlideRecord) -> SlideRecord:
    """A new slide with what its name tells, as a TCGA barcode does."""
    return with_labels(slide, labels_from_name(slide.slide_id), "index")


def with_match(slide: SlideRecord, match: LabelMatch, source: Source) -> SlideRecord:
    """The slide with what a table says of it, and with the values on which its rows disagree."""
    after = with_labels(slide, match.labels.get(slide.slide_id), source)
    disputes = {
        column: values
        for column, values in match.conflicts.get(slide.slide_id, {}).items()
        if column != "mpp" and slide.provenance.settled.get(column) != "edit"
    }
    after = _tracing(after, conflicts={**after.provenance.conflicts, **disputes})
    return undoable(slide, after, match.applied_at)


def save_match(
    store: Store, match: LabelMatch, source: Source, *, only_try: bool = False
) -> list[str]:
    """Store what a table says of archived slides, and return notes on what that changed."""
    slides, edits, changed, kept = store.catalog.snapshot().slides, {}, [], []
    for slide in filter(None, map(slides.get, match.labels)):
        after = with_match(slide, match, source)
        if after != slide:
            edits[slide.slide_id] = partial(with_match, match=match, source=source)
        for column, value in stated_values(match.labels[slide.slide_id]).items():
            old, new = slide.value(column), after.value(column)
            if folded(new) != folded(value) and not is_missing(value, column):
                kept.append(f"{slide.slide_id}'s {column} is {new or ''!r}, not {value!r}")
            elif old and folded(old) != folded(new):
                changed.append(f"{slide.slide_id}'s {column} from {old!r} to {new!r}")
    if not only_try:
        store.catalog.edit(edits)
    remedy = "edit the slide" if source == "table" else "apply the table on its own"
    return [
        *tally(changed, "The table will change" if only_try else "The table changed"),
        *tally(kept, f"Corrections that were kept; to undo one, {remedy}"),
    ]


def _may_replace(slide: SlideRecord, column: str, value: str, source: Source) -> bool:
    settled = slide.provenance.settled.get(column)
    if source == "index":
        return not settled and not slide.once_had(column, value)
    # On purpose, a table may undo another table, but not bring back what a person corrected.
    return not (settled == "edit" and slide.once_had(column, value))


def _may_rescale(slide: SlideRecord, mpp: float, source: Source) -> bool:
    return slide.mpp_source != "edited" and _may_replace(slide, "mpp", str(mpp), source)


def _with_value(slide: SlideRecord, column: str, value: str | None, source: Source) -> SlideRecord:
    old, trace = slide.value(column), slide.provenance
    same = folded(old) == folded(value)
    if source == "edit":
        slide = beyond_undoing(slide, column)
    if source == "edit" or (source == "table" and not same):
        slide = _tracing(slide, settled={**trace.settled, column: source})
    if source != "index" or not same:
        slide = _tracing(slide, conflicts=_without(trace.conflicts, column))
    if same and source != "edit":
        return slide
    if old and not same:
        slide = _remembering(slide, column, old)
    if column in NAMED_COLUMNS:
        named: dict[str, Any] = {column: value}
        return replace(slide, **named)
    columns = {**slide.columns, column: value} if value else _without(slide.columns, column)
    return replace(slide, columns=columns)


def _remembering(slide: SlideRecord, column: str, old: str) -> SlideRecord:
    earlier = slide.provenance.earlier
    digests: Sequence[str] = tuple(dict.fromkeys([*earlier.get(column, ()), digest(old)]))
    return _tracing(slide, earlier={**earlier, column: digests})


def _tracing(slide: SlideRecord, **changes: Any) -> SlideRecord:
    return replace(slide, provenance=replace(slide.provenance, **changes))


def _without(values: Mapping[str, Any], column: str) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name != column}
