"""Noticing a slide that is unlike anything in the bank."""

import numpy as np

from engine.arrays import Array
from engine.cases.ranking import Bank, Query

_FEWEST_PATIENTS = 12
_PROBES = 128
_FAR_OUT = 3.0
"""Tukey's outer fence, in interquartile ranges above the upper quartile."""
_LEAST_EXCESS = 1.25


class NoveltyCheck:
    """Compares a query's gap to the nearest other patient with the bank's own such gaps."""

    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._squares = np.einsum("ij,ij->i", bank.appearance, bank.appearance)
        self._fence = np.inf
        if len({slide.patient_key for slide in bank.slides}) >= _FEWEST_PATIENTS:
            rows = np.unique(np.linspace(0, len(bank.slides) - 1, _PROBES).astype(int))
            low, high = np.percentile(self._gaps([bank.query(row) for row in rows]), [25, 75])
            self._fence = max(high + _FAR_OUT * (high - low), _LEAST_EXCESS * high)

    def is_unusual(self, query: Query) -> bool:
        """Whether the query lies far outside the bank. A very small bank flags nothing."""
        return bool(self._gaps([query])[0] > self._fence)

    def _gaps(self, queries: list[Query]) -> Array:
        bank = self._bank
        points = np.concatenate([bank.appearance_of(query.description) for query in queries])
        squares = self._squares - 2 * points @ bank.appearance.T + np.square(points).sum(1)[:, None]
        others = np.array([bank.other_patients(query.slide) for query in queries])
        return np.sqrt(np.maximum(np.where(others, squares, np.inf).min(axis=1), 0))
