"""Honouring a filter with an index that cannot be trusted to."""

from collections.abc import Callable

import numpy as np

from engine.arrays import Array
from engine.index.ranking import Ranked

MIN_FETCH = 64


def fetch_count(k: int, allowed: Array | None) -> int:
    """How many rows to ask for so that k of them are likely to pass a mild filter."""
    return k if allowed is None else max(2 * k, MIN_FETCH)


def filter_afterwards(
    unfiltered: Callable[[Array, int], Ranked],
    filtered: Callable[[Array, int, Array | None], Ranked],
    queries: Array,
    k: int,
    allowed: Array | None,
) -> Ranked:
    """Drop forbidden rows from an `unfiltered` search, and give queries left short to `filtered`.

    GPU indexes ignore FAISS's id filters, and a graph loses its way under a selective one.
    """
    found = unfiltered(queries, fetch_count(k, allowed))
    if allowed is not None:
        passes = allowed[found.rows]
        found = Ranked(
            np.where(passes, found.scores, np.float32(-np.inf)), np.where(passes, found.rows, -1)
        )
    best = Ranked.empty(len(queries), k).merged(found)
    short = np.flatnonzero(best.rows[:, -1] < 0)
    if len(short):
        best.put(short, filtered(queries[short], k, allowed))
    return best
