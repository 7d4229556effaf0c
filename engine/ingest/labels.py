"""Giving slides their labels and scale, from tables, names and edits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from engine.exchange.matching import LabelMatch, SlideName, match_labels
from engine.exchange.tables import LabelTable
from engine.exchange.tcga import labels_from_name
from engine.records import NAMED_COLUMNS, ScaleSource, SlideLabels, SlideRecord
from engine.store.folder import Store
from engine.wording import some_of


def with_labels(
    slide: SlideRecord, labels: SlideLabels | None, source: ScaleSource = "table"
) -> SlideRecord:
    """The slide with new values. A scale that the user typed in outlasts a table's."""
    if labels is None:
        return slide
    named: dict[str, Any] = {
        column: getattr(labels, column) or None
        for column in NAMED_COLUMNS
        if getattr(labels, column) is not None
    }
    columns = {name: text for name, text in {**slide.columns, **labels.columns}.items() if text}
    slide = replace(slide, columns=columns, **named)
    if labels.mpp is not None and (source == "edited" or slide.mpp_source != "edited"):
        slide = replace(slide, mpp=labels.mpp, mpp_source=source)
    return slide


def with_name_labels(slide: SlideRecord) -> SlideRecord:
    """A new slide with what its name tells, as a TCGA barcode does."""
    return with_labels(slide, labels_from_name(slide.slide_id))


def match_table(
    table: LabelTable | None, slides: Sequence[SlideRecord], added: Collection[str] | None = None
) -> LabelMatch[str]:
    """The table's labels for each slide, keyed by the slide's stored path.

    If the table came with some files, only the slides `added`, by id, are expected to have a row.
    """
    if table is None:
        return LabelMatch({}, ())
    names = [
        SlideName(
            slide.path,
            slide.slide_id,
            slide.path,
            slide.patient,
            added is None or slide.slide_id in added,
        )
        for slide in slides
    ]
    return match_labels(table, names)


def save_labels(store: Store, labels: Mapping[str, SlideLabels]) -> tuple[str, ...]:
    """Store labels, keyed by stored path, and return a note on any values that they replace."""
    edits, overwritten = {}, []
    for slide in store.catalog.snapshot().slides.values():
        after = with_labels(slide, labels.get(slide.path))
        if after != slide:
            edits[slide.slide_id] = partial(with_labels, labels=labels[slide.path])
            overwritten += [
                f"{slide.slide_id}'s {column} from {old!r} to {after.value(column)!r}"
                for column in (*NAMED_COLUMNS, *slide.columns)
                if (old := slide.value(column)) not in (None, after.value(column))
            ]
    store.catalog.edit(edits)
    return (f"The table changed {some_of(overwritten)}.",) if overwritten else ()
