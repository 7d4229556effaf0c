"""Exact inner-product search of a matrix in memory."""

from typing import Any

import numpy as np

from engine.arrays import Array
from engine.index import gpu
from engine.index.isolation import load_faiss, uses_faiss
from engine.index.ranking import Ranked, best_rows

# For fewer scores than this, the trip to the card costs more than it saves.
MIN_GPU_SCORES = 10_000
CHECKED_QUERIES = 32


def nearest(
    bank: Array, queries: Array, k: int, allowed: Array | None = None
) -> tuple[Array, Array]:
    """Scores and rows, each (n, k) and best first; -inf and -1 where fewer than k are allowed."""
    best = Ranked.empty(len(queries), k)
    # Forbidden rows are taken out first, since a GPU search would ignore a filter.
    kept = np.arange(len(bank)) if allowed is None else np.flatnonzero(allowed)
    if k and len(kept) and len(queries):
        found = _search(
            np.ascontiguousarray(bank if allowed is None else bank[kept], np.float32),
            np.ascontiguousarray(queries, np.float32),
            min(k, len(kept)),
        )
        best = best.merged(found.renumbered(kept))
    return best.scores, best.rows


@uses_faiss
def _search(bank: Array, queries: Array, k: int) -> Ranked:
    found = None
    if k <= gpu.MAX_K and len(bank) * len(queries) >= MIN_GPU_SCORES:
        found = gpu.CARD.attempt(lambda resources: _on_gpu(resources, bank, queries, k))
    return found or best_rows(bank, queries, k)


def _on_gpu(resources: Any, bank: Array, queries: Array, k: int) -> Ranked:
    faiss = load_faiss()
    found = Ranked(*faiss.knn_gpu(resources, queries, bank, k, metric=faiss.METRIC_INNER_PRODUCT))
    if not gpu.CARD.checked_exact_search:
        sample, rows = queries[:CHECKED_QUERIES], found.rows[:CHECKED_QUERIES]
        scores = np.einsum("qkd,qd->qk", bank.take(rows, axis=0, mode="clip"), sample)
        gpu.require_agreement(Ranked(scores, rows), best_rows(bank, sample, k))
        gpu.CARD.checked_exact_search = True
    return found
