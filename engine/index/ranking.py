"""Keeping the k best of many scores, in NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array

SCORES_AT_ONCE = 1 << 21
GROUP = 16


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

    def first(self, k: int) -> "Ranked":
        """The k best for each query."""
        return Ranked(self.scores[:, :k], self.rows[:, :k])

    def of(self, queries: Array) -> "Ranked":
        """The answers to some of the queries."""
        return Ranked(self.scores[queries], self.rows[queries])

    def put(self, queries: Array, answers: "Ranked") -> None:
        """Replace the answers to some of the queries."""
        self.scores[queries], self.rows[queries] = answers.scores, answers.rows


def best_columns(scores: Array, k: int) -> Array:
    """The columns of each row's k highest scores, in no order."""
    count, width = scores.shape
    if width <= k:
        return np.broadcast_to(np.arange(width), scores.shape)
    groups = width // GROUP
    if groups < 4 * k:
        return np.argpartition(scores, -k, axis=1)[:, -k:]
    # The k best lie in the k groups with the highest maxima, and a maximum is cheap to find.
    maxima = scores[:, : groups * GROUP].reshape(count, GROUP, groups).max(axis=1)
    members = best_columns(maxima, k)[:, :, None] + groups * np.arange(GROUP)
    ungrouped = np.broadcast_to(np.arange(groups * GROUP, width), (count, width % GROUP))
    columns = np.hstack([members.reshape(count, k * GROUP), ungrouped])
    kept = np.argpartition(np.take_along_axis(scores, columns, 1), -k, axis=1)[:, -k:]
    return np.take_along_axis(columns, kept, 1)


def scan(blocks: Iterable[tuple[Array, Array]], queries: Array, k: int) -> Ranked:
    """Exact search of blocks of (row numbers, vectors), which need not fit in memory together."""
    best = Ranked.empty(len(queries), k)
    for rows, vectors in blocks:
        step = max(1, SCORES_AT_ONCE // max(1, len(rows)))
        for start in range(0, len(queries), step):
            batch = np.arange(start, min(start + step, len(queries)))
            scores = queries[batch] @ vectors.T
            columns = best_columns(scores, k)
            found = Ranked(np.take_along_axis(scores, columns, 1), rows[columns])
            best.put(batch, best.of(batch).merged(found))
    return best


def recall(found: Ranked, exact: Ranked, tolerance: float = 1e-4) -> float:
    """The share of the exact rows that were found, where a row that ties with one is as good."""
    exists = exact.rows >= 0
    lowest = np.where(exists, exact.scores, np.inf).min(axis=1, keepdims=True)
    return float((found.scores >= lowest - tolerance).sum() / max(1, exists.sum()))
