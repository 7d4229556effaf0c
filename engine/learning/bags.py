"""A bag is one slide's patch features, shaped (patches, width). This brings bags to one scale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from engine.arrays import Array

REDUCED_WIDTH = 256
_CHUNK_ROWS = 4096
_FITTED_BAGS, _FITTED_ROWS = 256, 128


class Bags(Protocol):
    """Bags by position. A list will do; so will something that reads each from disk."""

    def __getitem__(self, position: int, /) -> Array: ...


@dataclass(frozen=True)
class LazyBags:
    """Bags that are read when asked for and never kept, so a cohort need not fit in memory."""

    read: Callable[[str], Array]
    keys: Sequence[str]

    def __getitem__(self, position: int, /) -> Array:
        return self.read(self.keys[position])


@dataclass(frozen=True)
class Standardiser:
    """Gives features zero mean and unit variance, and at most `REDUCED_WIDTH` values."""

    centre: Array
    matrix: Array

    def apply(self, bag: Array) -> Array:
        """The bag in standard form, as float32."""
        return np.concatenate([(chunk - self.centre) @ self.matrix for chunk in chunks(bag)])


def fit_standardiser(bags: Bags, positions: Array, random: np.random.Generator) -> Standardiser:
    """Learn the scale, and the main directions of wide features, from a sample of those bags."""
    chosen = sample_rows(positions, _FITTED_BAGS, random)
    rows = np.concatenate(
        [sample_rows(bags[position], _FITTED_ROWS, random) for position in chosen], dtype=np.float32
    )
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    # The floor keeps a feature that hardly ever fires from being blown up.
    spread = np.maximum(spread, max(0.1 * float(spread.mean()), 1e-6))
    matrix = np.diag(1 / spread)
    if len(centre) > REDUCED_WIDTH:
        scaled = (rows - centre) / spread
        variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        kept_variance = max(float(variances[-REDUCED_WIDTH:].mean()), 1e-6)
        matrix = matrix @ directions[:, -REDUCED_WIDTH:] / np.sqrt(kept_variance)
    return Standardiser(centre, matrix.astype(np.float32))


def sample_rows(rows: Array, most: int, random: np.random.Generator) -> Array:
    """All the rows, or `most` of them at random, in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(random.choice(len(rows), most, replace=False))]


def chunks(bag: Array) -> Iterator[Array]:
    """The bag as float32, a few thousand patches at a time."""
    for start in range(0, len(bag), _CHUNK_ROWS):
        yield bag[start : start + _CHUNK_ROWS].astype(np.float32, copy=False)


def weighted_sum(bag: Array, weights: Array) -> Array:
    """The sum of the patches' features, each times its weight."""
    parts = zip(chunks(weights), chunks(bag), strict=True)
    return np.sum([share @ chunk for share, chunk in parts], axis=0)
