"""A slide's pooled anchors in a few bytes each, along the directions in which that slide varies.

The directions owe nothing to other slides, so any later projection can be applied to the result.
"""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.sets.projection import Projection, channel_spread
from engine.store.vectors import VectorFiles

DIRECTIONS = 96
_FITTED_ROWS = 20_000
_LARGEST_CODE = 127


@dataclass(frozen=True)
class Compacted:
    """`basis` holds the slide's mean and then its directions; `codes` has a row an anchor."""

    codes: Array
    basis: Array

    def restored(self) -> Array:
        """The pooled anchors, nearly."""
        return _expanded(self.codes, self.basis.astype(np.float32))


class CodeProjection:
    """A projection folded into one slide's basis, so that its codes need not be restored."""

    def __init__(self, projection: Projection, basis: Array) -> None:
        centred = basis.astype(np.float32)
        centred[0] -= projection.mean
        self._basis = centred @ projection.matrix

    def unscaled(self, codes: Array) -> Array:
        """Project rows of codes."""
        return _expanded(codes, self._basis)


def saves_room(pooled: Array) -> bool:
    """Whether there are anchors enough to pay for the basis."""
    count, width = pooled.shape
    return bool(count * DIRECTIONS + 2 * (DIRECTIONS + 1) * width < 2 * count * width)


def compact(pooled: Array, differences: Array) -> Compacted:
    """Keep what varies most, measured against how a spot differs from its altered self."""
    spread = channel_spread(differences)
    sample = pooled[:: len(pooled) // _FITTED_ROWS + 1].astype(np.float32)
    mean = sample.mean(axis=0)
    sample = (sample - mean) / spread
    axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, :DIRECTIONS].copy()
    parts = np.array_split(pooled, len(pooled) // _FITTED_ROWS + 1)
    scores = np.concatenate([(part - mean) / spread @ axes for part in parts])
    reach = np.abs(scores).max(axis=0) + 1e-9
    return Compacted(
        np.rint(scores / reach * _LARGEST_CODE).astype(np.int8),
        np.vstack([mean, axes.T * reach[:, None] * spread]).astype(np.float16),
    )


def read_pooled(files: VectorFiles, key: str, rows: Array | None = None) -> Array:
    """A slide's unprojected anchors, or only those `rows`, in whichever form they are stored."""
    if not files.has(key, "codes"):
        return files.read(key, "pooled", rows)
    return Compacted(files.read(key, "codes", rows), files.read(key, "basis")).restored()


def _expanded(codes: Array, basis: Array) -> Array:
    return basis[0] + codes.astype(np.float32) @ (basis[1:] / _LARGEST_CODE)
