"""Keeping the k best of many scores."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.index.isolation import load_faiss, uses_faiss

# For fewer queries than this, scoring pair by pair is quicker. FAISS's own limit is far too high.
MATRIX_PRODUCT_FROM = 4


@dataclass(frozen=True)
class Ranked:
    """Scores and rows, each (queries, k) and best first; -inf and -1 where there is no row."""

    scores: Array
    rows: Array

    @classmethod
    def empty(cls, queries: int, k: int) -> "Ranked":
        """No row for any query."""
        return cls(np.full((queries, k), -np.inf, np.float32), np.full((queries, k), -1, np.int64))

    def merged(self, other: "Ranked") -> "Ranked":
        """The best of both, as many as this holds; `other` may be in any order."""
        scores = np.hstack([self.scores, other.scores])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.scores.shape[1]]
        rows = np.hstack([self.rows, other.rows])
        return Ranked(np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1))

    def renumbered(self, numbers: Array) -> "Ranked":
        """Answers from a search of some rows, under those rows' own `numbers`."""
        missing = self.rows < 0
        scores = np.where(missing, np.float32(-np.inf), self.scores)
        return Ranked(scores, np.where(missing, -1, numbers[self.rows]))

    def shifted(self, start: int) -> "Ranked":
        """Answers from a search of the rows from `start` on, under those rows' own numbers."""
        missing = self.rows < 0
        scores = np.where(missing, np.float32(-np.inf), self.scores)
        return Ranked(scores, np.where(missing, -1, self.rows + start))

    def first(self, k: int) -> "Ranked":
        """The k best for each query."""
        return Ranked(self.scores[:, :k], self.rows[:, :k])

    def of(self, queries: Array) -> "Ranked":
        """The answers to some of the queries."""
        return Ranked(self.scores[queries], self.rows[queries])

    def put(self, queries: Array, answers: "Ranked") -> None:
        """Replace the answers to some of the queries."""
        self.scores[queries], self.rows[queries] = answers.scores, answers.rows


@uses_faiss
def best_rows(bank: Array, queries: Array, k: int) -> Ranked:
    """Exact search of a float32 matrix on the CPU."""
    faiss = load_faiss()
    faiss.cvar.distance_compute_blas_threshold = MATRIX_PRODUCT_FROM * bank.shape[1]
    return Ranked(*faiss.knn(queries, bank, k, faiss.METRIC_INNER_PRODUCT))


def scan(blocks: Iterable[tuple[Array, Array]], queries: Array, k: int) -> Ranked:
    """Exact search of blocks of (row numbers, vectors), which need not fit in memory together."""
    best = Ranked.empty(len(queries), k)
    for rows, vectors in blocks:
        if len(rows):
            best = best.merged(best_rows(vectors, queries, k).renumbered(rows))
    return best


def recall(found: Ranked, exact: Ranked, tolerance: float = 1e-4) -> float:
    """The share of the exact rows that were found, where a row that ties with one is as good."""
    exists = exact.rows >= 0
    lowest = np.where(exists, exact.scores, np.inf).min(axis=1, keepdims=True)
    return float((found.scores >= lowest - tolerance).sum() / max(1, exists.sum()))
