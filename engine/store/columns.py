"""Slides' label columns as arrays, so that a filter does not look at each slide."""

from collections.abc import Collection, Sequence

import numpy as np

from engine.arrays import Array
from engine.naming import folded, is_missing
from engine.records.slides import SlideRecord

PATIENT_KEY, PATIENT_OR_ID = "patient key", "patient or id"
"""Columns that every slide has. No label column has a space in its name."""


class Columns:
    """Each column is worked out when first asked for, and after an edit only for the slides edited.

    `before` must be of the same slides in the same order.
    """

    def __init__(self, slides: Sequence[SlideRecord], before: "Columns | None" = None) -> None:
        self._slides = slides
        self._known: dict[str, tuple[Array, dict[str, int]]] = {}
        if before:
            pairs = enumerate(zip(slides, before._slides, strict=True))
            edited = [row for row, (now, then) in pairs if now is not then]
            for column, (codes, values) in list(before._known.items()):
                self._known[column] = self._coded(column, edited, codes.copy(), dict(values))

    def codes(self, column: str) -> tuple[Array, dict[str, int]]:
        """A number for each slide, and the number of each folded value. No value is ""."""
        if column not in self._known:
            count = len(self._slides)
            self._known[column] = self._coded(column, range(count), np.zeros(count, int), {"": 0})
        return self._known[column]

    def among(self, column: str, wanted: Collection[str | None]) -> Array:
        """Which slides have one of those values."""
        codes, values = self.codes(column)
        return np.isin(codes, [values.get(_key(column, value), -1) for value in wanted])

    def _coded(
        self, column: str, rows: Sequence[int], codes: Array, values: dict[str, int]
    ) -> tuple[Array, dict[str, int]]:
        keys = (_key(column, _value(self._slides[row], column)) for row in rows)
        codes[rows] = [values.setdefault(key, len(values)) for key in keys]
        return codes, values


def _value(slide: SlideRecord, column: str) -> str | None:
    if column in (PATIENT_KEY, PATIENT_OR_ID):
        return slide.patient_key if column == PATIENT_KEY else slide.patient_or_id
    return None if is_missing(value := slide.value(column), column) else value


def _key(column: str, value: str | None) -> str:
    return (value or "") if column == PATIENT_KEY else folded(value)
