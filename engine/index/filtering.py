"""Which rows a search may return, and honouring that with an index that cannot be trusted to."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked

MIN_FETCH = 64


class RowFilter:
    """The rows of a segment's allowed shards. Nothing here takes a step for each forbidden row."""

    def __init__(self, counts: Array, allowed: Array) -> None:
        self._counts, self._allowed, self._ends = counts, allowed, np.cumsum(counts)
        self.passing = int(counts[allowed].sum())
        self.passes_all = self.passing == self._ends[-1]

    def passes(self, rows: Array) -> Array:
        """Whether each of those rows is allowed."""
        shards = np.searchsorted(self._ends, rows, side="right")
        return np.append(self._allowed, False)[shards] & (rows >= 0)

    def rows(self) -> Array:
        """The allowed rows, in order."""
        counts = self._counts[self._allowed]
        skipped = self._ends[self._allowed] - np.cumsum(counts)
        return np.repeat(skipped, counts) + np.arange(self.passing)

    def selector(self) -> Any:
        """The same for FAISS, or None if all are allowed."""
        return None if self.passes_all else load_faiss().IDSelectorBitmap(self._bitmap)

    @cached_property
    def _bitmap(self) -> Array:
        edges = self._ends // 8
        whole = np.repeat(self._allowed * np.uint8(255), np.diff(edges, prepend=0))
        bitmap = np.append(whole, np.uint8(0))
        shared = self.passes(8 * edges[:, None] + np.arange(8))
        bitmap[edges] = np.packbits(shared, axis=1, bitorder="little")[:, 0]
        return bitmap


def fetch_count(k: int, allowed: RowFilter) -> int:
    """How many rows to ask for so that k of them are likely to pass a mild filter."""
    return k if allowed.passes_all else max(2 * k, MIN_FETCH)


def filter_afterwards(
    unfiltered: Callable[[Array, int], Ranked],
    filtered: Callable[[Array], Ranked],
    queries: Array,
    k: int,
    allowed: RowFilter,
) -> Ranked:
    """Drop forbidden rows from an `unfiltered` search, and give queries left short to `filtered`.

    GPU indexes ignore FAISS's id filters, and a graph loses its way under a selective one.
    """
    found = unfiltered(queries, fetch_count(k, allowed))
    passes = allowed.passes(found.rows)
    found = Ranked(
        np.where(passes, found.scores, np.float32(-np.inf)), np.where(passes, found.rows, -1)
    )
    best = Ranked.empty(len(queries), k).merged(found)
    short = np.flatnonzero(best.rows[:, -1] < 0)
    if len(short):
        best.put(short, filtered(queries[short]))
    return best
