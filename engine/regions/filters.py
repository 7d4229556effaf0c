"""A search's options against the archive: which columns they name, and which slides pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from engine.conditions import is_comparison, number_in, satisfies
from engine.errors import SlideScoutError
from engine.exchange.headers import column_name
from engine.limits import MAX_HITS, check_hit_count, check_range
from engine.naming import folded
from engine.records.regions import Hit, RegionOptions, SlideFilter
from engine.records.slides import NAMED_COLUMNS
from engine.sets.opened import OpenSet
from engine.store.columns import PATIENT_OR_ID
from engine.wording import UNKNOWN_PATIENTS

Figures = Mapping[str, float | None]
Measured = Callable[[str], Figures | None]
"""Each slide's figure in a column of measurements, or None if there is no such column."""


def checked_options(searched: OpenSet, options: RegionOptions, measured: Measured) -> RegionOptions:
    """The options with their columns under the stored names, and their comparisons made."""
    check_hit_count(options.k)
    if options.per_patient is not None:
        check_range("number of hits for a patient", options.per_patient, 1, MAX_HITS)
    asked: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, values in options.only.where:
        asked[column_name(name)] += values
    where, among, unknown = [], options.only.among, [*options.only.unknown]
    for column, values in asked.items():
        if (figures := _compared(searched, column, values, measured)) is None:
            where.append((column, values))
        else:
            passing = frozenset(key for key, one in figures.items() if satisfies(one, values))
            among = passing if among is None else among & passing
            if count := sum(figures.get(slide_id) is None for slide_id in searched.positions):
                unknown.append((column, count))
    by = None if options.by is None or folded(options.by) == "none" else column_name(options.by)
    if by is not None:
        _require_column(searched, by)
    only = replace(options.only, where=tuple(where), among=among, unknown=tuple(unknown))
    return replace(options, by=by, only=only)


def filter_notes(searched: OpenSet, only: SlideFilter) -> tuple[str, ...]:
    """Which slides are searched, or are not, against what the user would expect."""
    if only.in_slide is not None:
        searched.position(only.in_slide)
    notes = [
        f"No slide belongs to patient {patient!r}, so none was left out."
        for patient in only.left_out
        if not searched.columns.among(PATIENT_OR_ID, [patient]).any()
    ]
    if only.left_out and searched.columns.among("patient", [None]).any():
        notes.append(UNKNOWN_PATIENTS)
    notes += [
        f"Slides that have no figure for {column}, and were not searched: {count:,}."
        for column, count in only.unknown
    ]
    if unplaced := len(searched.members.source) - len(searched.positions):
        notes.append(f"Slides that have no coordinates, and were not searched: {unplaced:,}.")
    none_pass = [] if searched.passing(only).any() else ["No slide passes the filters."]
    if told := " ".join([*none_pass, *_unheld_values(searched, only)]):
        notes.append(told)
    return tuple(notes)


def admitted(searched: OpenSet, hits: Sequence[Hit], only: SlideFilter) -> list[Hit]:
    """The hits whose slides pass."""
    return [hit for hit in hits if only.admits(searched.snapshot.slides[hit.slide_id])]


def _compared(
    searched: OpenSet, column: str, values: Sequence[str], measured: Measured
) -> Figures | None:
    """The numbers to compare, or None if the values are to be matched as text."""
    labels = searched.columns.codes(column)[1]
    if len(labels) == 1 and (figures := measured(column)) is not None:
        if not all(map(is_comparison, values)):
            raise SlideScoutError(f"{column} is a measurement. Compare it, as in {column}>0.1.")
        return figures
    _require_column(searched, column)
    # A label may itself read `>20%`.
    compared = [one for one in values if is_comparison(one) and folded(one) not in labels]
    if not compared:
        return None
    if len(compared) < len(values) or len({"%" in one for one in values}) > 1:
        raise SlideScoutError(
            f"The conditions on {column} are of different kinds: {', '.join(values)}. Give only "
            "values or only comparisons, and write % in all of them or in none."
        )
    # A table holds Ki-67 as 30 or as 30%, and `>20` and `>20%` must each find both.
    unit = 100 if "%" in values[0] else 1
    numbers = ((slide.slide_id, number_in(slide.value(column))) for slide in searched.slides)
    return {slide_id: number and number / unit for slide_id, number in numbers}


def _require_column(searched: OpenSet, column: str) -> None:
    if len(searched.columns.codes(column)[1]) > 1:
        return
    held = {*NAMED_COLUMNS, *(name for slide in searched.slides for name in slide.columns)}
    filled = sorted(one for one in held if len(searched.columns.codes(one)[1]) > 1)
    raise SlideScoutError(
        f"No slide has a value for {column!r}. "
        f"The label columns are: {', '.join(filled) or 'none'}."
    )


def _unheld_values(searched: OpenSet, only: SlideFilter) -> Iterator[str]:
    """A misspelt value beside a right one would else just shorten the list."""
    for column, wanted in only.wanted:
        if unheld := [one for one in wanted if not searched.columns.among(column, [one]).any()]:
            values = sorted({slide.value(column) or "" for slide in searched.slides} - {""})
            yield (
                f"No slide's {column} is {' or '.join(map(repr, unheld))}. "
                f"The values of {column} are: {', '.join(values[:30]) or 'none'}."
            )
