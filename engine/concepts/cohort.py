"""Measurements by patient, by the values of a label column, and as tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

import numpy as np
from scipy.special import stdtrit

from engine.naming import folded, is_missing
from engine.records.concepts import MEASURES, Group, Measurement, PatientShare, Row
from engine.records.slides import NAMED_COLUMNS, SlideRecord

Slides = Mapping[str, SlideRecord]


def groups_by(column: str, measurements: Sequence[Measurement], slides: Slides) -> list[Group]:
    """A patient whose slides have two values is in both groups, each time with its own slides."""
    spelt: dict[str, str | None] = {}
    parts = defaultdict(list)
    for one in measurements:
        value = slides[one.slide_id].value(column)
        value = None if is_missing(value, column) else value
        if one.trusted:
            parts[spelt.setdefault(folded(value), value)].append(one)
    groups = []
    for value, own in parts.items():
        patients = tuple(_total(part, slides) for part in _by_patient(own, slides))
        shares = np.array([patient.share for patient in patients])
        groups.append(Group(value, patients, float(shares.mean()), _interval(shares)))
    return sorted(groups, key=lambda group: -group.mean)


def figures_of(one: Measurement) -> dict[str, float | None]:
    """For a file. In the columns that get averaged, a guess would pass for a measurement."""
    figures = {name: getattr(one, name) if one.trusted else None for name in MEASURES}
    return figures | {"guessed_share": None if one.trusted else one.share}


def slide_rows(measurements: Sequence[Measurement], slides: Slides) -> list[Row]:
    """One for each slide and concept, with the slide's labels."""
    rows = []
    for one in measurements:
        row = asdict(one) | {"measured_with": ", ".join(one.measured_with)} | figures_of(one)
        rows.append(_labelled(row, [slides[one.slide_id]]))
    return rows


def patient_rows(measurements: Sequence[Measurement], slides: Slides) -> list[Row]:
    """One for each patient and concept, with the labels on which the patient's slides agree."""
    rows = []
    for name in dict.fromkeys(one.concept for one in measurements):
        for part in _by_patient((one for one in measurements if one.concept == name), slides):
            trusted = [one for one in part if one.trusted]
            records = [slides[one.slide_id] for one in part]
            total = vars(_total(trusted, slides)) if trusted else {"slides": 0}
            row = {
                "patient": records[0].patient_or_id,
                "concept": name,
                **{
                    key: total.get(key)
                    for key in PatientShare.__annotations__
                    if key not in ("patient", "slide_id")
                },
                "slides_left_out": len(part) - len(trusted),
                "version": ", ".join(sorted({one.version for one in trusted or part})),
            }
            rows.append(_labelled(row, records))
    return rows


def _by_patient(measurements: Iterable[Measurement], slides: Slides) -> list[list[Measurement]]:
    parts = defaultdict(list)
    for one in measurements:
        parts[slides[one.slide_id].patient_key].append(one)
    return list(parts.values())


def _total(part: Sequence[Measurement], slides: Slides) -> PatientShare:
    """Slides count by their tissue's area or, if one has no scale, all alike."""
    scaled = all(one.tissue_mm2 for one in part)
    weights = [one.tissue_mm2 or 0 if scaled else 1 for one in part]
    return PatientShare(
        patient=slides[part[0].slide_id].patient_or_id,
        share=float(np.average([one.share for one in part], weights=weights)),
        area_mm2=sum(one.area_mm2 or 0.0 for one in part) if scaled else None,
        foci=sum(one.foci for one in part),
        largest_focus_mm2=max(one.largest_focus_mm2 or 0.0 for one in part) if scaled else None,
        slides=len(part),
        slide_id=max(part, key=lambda one: one.share).slide_id,
    )


def _interval(shares: np.ndarray) -> tuple[float, float] | None:
    if len(shares) < 2:
        return None
    student = stdtrit(len(shares) - 1, 0.975)
    reach = student * shares.std(ddof=1) / np.sqrt(len(shares))
    return max(0.0, float(shares.mean() - reach)), min(1.0, float(shares.mean() + reach))


def _labelled(row: Mapping[str, object], slides: Sequence[SlideRecord]) -> Row:
    labels = {}
    for column in dict.fromkeys(
        [*NAMED_COLUMNS, *(name for one in slides for name in one.columns)]
    ):
        values = {folded(value): value for one in slides if (value := one.value(column))}
        # A user's column may be called as one of ours is.
        name = f"{column}_label" if column in row and column != "patient" else column
        labels[name] = next(iter(values.values())) if len(values) == 1 else None
    return {**row, **{name: value for name, value in labels.items() if name not in row}}
