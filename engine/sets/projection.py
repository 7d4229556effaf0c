"""Learning what to ignore: one matrix that suppresses turn, zoom, stain and compression."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array, unit_rows
from engine.files import replacing
from engine.store.vectors import read_array

DIMENSIONS = 64
_DIRECTIONS = 128
_SHRINKAGE = 0.05
_COMPARED_ANCHORS = 1000


@dataclass(frozen=True)
class Projection:
    """Takes pooled vectors to the unit vectors that are indexed."""

    mean: Array
    matrix: Array

    def apply(self, pooled: Array) -> Array:
        """Project rows of pooled vectors."""
        return unit_rows(self.unscaled(pooled))

    def unscaled(self, pooled: Array) -> Array:
        """The same, with the lengths that tell how far each is from the archive's mean."""
        return np.asarray((pooled.astype(np.float32) - self.mean) @ self.matrix)

    def save(self, path: Path) -> None:
        """Write the mean as the first column and the matrix as the rest."""
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, np.column_stack([self.mean, self.matrix]))

    @classmethod
    def load(cls, path: Path) -> "Projection":
        """Read what `save` wrote."""
        stored = read_array(path)
        return cls(stored[:, 0].copy(), stored[:, 1:].copy())


def fit_projection(pooled: Array, differences: Array) -> Projection:
    """Whiten by how a spot differs from its altered self, and keep where the archive varies most.

    Both covariances are shrunk towards the identity, the more so the fewer the samples, so that
    one small image is enough.
    """
    pooled, differences = pooled.astype(np.float32), differences.astype(np.float32)
    # Pulled slightly towards zero, or an archive of one anchor would project it to nothing.
    mean = pooled.sum(axis=0) / (len(pooled) + 1)
    spread = channel_spread(differences)
    values, axes = np.linalg.eigh(_shrunk_covariance(differences / spread))
    whitening = (axes / np.sqrt(values) / spread[:, None]).astype(np.float32)
    _, directions = np.linalg.eigh(_shrunk_covariance((pooled - mean) @ whitening))
    matrix = whitening @ directions[:, ::-1][:, :DIMENSIONS]
    return Projection(mean, matrix.astype(np.float32))


def fit_directions(features: Array) -> Projection:
    """The directions in which features vary most. Whitening them would bring up noise."""
    from sklearn.utils.extmath import randomized_svd  # Slow to import.

    features = features.astype(np.float32)
    mean = features.sum(axis=0) / (len(features) + 1)
    directions = randomized_svd(features - mean, _DIRECTIONS, random_state=0)[2]
    matrix = np.zeros((len(mean), _DIRECTIONS), np.float32)
    matrix[:, : len(directions)] = directions.T
    return Projection(mean, matrix)


def channel_spread(differences: Array) -> Array:
    """How much each channel differs between a spot and its altered self; never zero."""
    spread = np.sqrt(np.mean(differences.astype(np.float32) ** 2, axis=0))
    return spread + (0.1 * spread.mean() + 1e-6)


def disagreement(first: Projection, second: Projection, pooled: Array) -> float:
    """How far the two projections' similarities between these anchors differ: root mean square."""
    some = pooled[:: len(pooled) // _COMPARED_ANCHORS + 1]
    one, other = first.apply(some), second.apply(some)
    return float(np.sqrt(np.mean((one @ one.T - other @ other.T) ** 2)))


def _shrunk_covariance(rows: Array) -> Array:
    count, width = rows.shape
    covariance = (rows.T @ rows).astype(np.float64) / count
    shrinkage = _SHRINKAGE + 0.25 * width / (count + width)
    return covariance + (shrinkage * np.trace(covariance) / width + 1e-9) * np.eye(width)
