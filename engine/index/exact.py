"""Exact inner-product search of a matrix in memory."""

import numpy as np

from engine.arrays import Array


def nearest(
    bank: Array, queries: Array, k: int, allowed: Array | None = None
) -> tuple[Array, Array]:
    """Scores and rows, each (n, k) and best first; -inf and -1 where fewer than k are allowed."""
    import faiss

    scores = np.full((len(queries), k), -np.inf, np.float32)
    rows = np.full((len(queries), k), -1, np.int64)
    kept = np.arange(len(bank)) if allowed is None else np.flatnonzero(allowed)
    found = min(k, len(kept))
    if found and len(queries):
        scores[:, :found], best = faiss.knn(
            np.ascontiguousarray(queries, np.float32),
            np.ascontiguousarray(bank if allowed is None else bank[kept], np.float32),
            found,
            faiss.METRIC_INNER_PRODUCT,
        )
        rows[:, :found] = kept[best]
    return scores, rows
