"""Taking back what a table did. What that needs is in each slide's record, and goes with it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from engine.naming import folded
from engine.records.slides import NAMED_COLUMNS, SlideRecord
from engine.records.tables import FormerValue, TableStep


def undoable(before: SlideRecord, after: SlideRecord, at: float) -> SlideRecord:
    """The slide `after` the table applied `at` that time, knowing what it was `before`."""
    columns = dict.fromkeys([*NAMED_COLUMNS, "mpp", *after.columns, *after.provenance.conflicts])
    states = {c: old for c in columns if (old := _state(before, c)) != _state(after, c)}
    return _keeping(after, [*after.provenance.undo, TableStep(at, states)])


def step_of(slide: SlideRecord, at: float) -> Mapping[str, FormerValue]:
    """What the columns that a table changed were before it."""
    steps = (step for step in reversed(slide.provenance.undo) if step.applied_at == at)
    return {column: old or FormerValue() for step in steps for column, old in step.before.items()}


def undone(slide: SlideRecord, at: float) -> SlideRecord:
    """The slide without what that table gave it."""
    for column, former in step_of(slide, at).items():
        trace = slide.provenance
        changes: dict[str, Any] = {column: former.value}
        if column == "mpp":
            changes = {"mpp": former.value and float(former.value), "mpp_source": former.source}
        else:
            trace = replace(trace, settled=_with(trace.settled, column, former.source))
            if column not in NAMED_COLUMNS:
                changes = {"columns": _with(slide.columns, column, former.value)}
        trace = replace(
            trace,
            earlier=_with(trace.earlier, column, former.earlier),
            conflicts=_with(trace.conflicts, column, former.conflicts),
        )
        slide = replace(slide, provenance=trace, **changes)
    return _keeping(slide, (step for step in slide.provenance.undo if step.applied_at != at))


def beyond_undoing(slide: SlideRecord, column: str) -> SlideRecord:
    """What a person has entered is not taken back with a table."""
    steps = (
        replace(step, before={name: old for name, old in step.before.items() if name != column})
        for step in slide.provenance.undo
    )
    return _keeping(slide, steps)


def forgetting(slide: SlideRecord, patients: Collection[str]) -> SlideRecord:
    """The slide with no word that it was once taken for one of those patients, given folded."""

    def cleared(step: TableStep) -> TableStep:
        old = step.before.get("patient")
        is_theirs = old and any(folded(name) in patients for name in (old.value, *old.conflicts))
        return replace(step, before={**step.before, "patient": None}) if is_theirs else step

    return _keeping(slide, map(cleared, slide.provenance.undo))


def _state(slide: SlideRecord, column: str) -> FormerValue | None:
    trace = slide.provenance
    history = trace.earlier.get(column, ()), trace.conflicts.get(column, ())
    if column == "mpp":
        return FormerValue(str(slide.mpp) if slide.mpp else None, slide.mpp_source, *history)
    state = slide.value(column), trace.settled.get(column), *history
    return FormerValue(*state) if any(state) else None


def _keeping(slide: SlideRecord, steps: Iterable[TableStep]) -> SlideRecord:
    undo = tuple(step for step in steps if step.before)
    if undo == slide.provenance.undo:
        return slide
    return replace(slide, provenance=replace(slide.provenance, undo=undo))


def _with(values: Mapping[str, Any], column: str, value: object) -> dict[str, Any]:
    return {name: one for name, one in {**values, column: value}.items() if one}
