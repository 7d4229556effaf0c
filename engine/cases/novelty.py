"""Noticing a slide that is unlike the cases which the bank knows."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from engine.arrays import Array, unit_rows

FEWEST_PATIENTS = 3
"""The smallest bank that can be trained has this many beside the query's."""
_NEIGHBOURS = 128
_STEADY_PATIENTS = 12
_SHRINKAGE = 0.1
_FENCE = 1.0
"""In interquartile ranges above the upper quartile. Tukey's 1.5 misses too many other organs."""
_QUERIES_AT_ONCE = 256


class KnownCases:
    """The slides that vouch for others. Each patient speaks once, with their closest slide."""

    def __init__(self, vectors: Array, patients: Sequence[str]) -> None:
        keys = np.array(patients, str)
        self._vectors = unit_rows(vectors[np.argsort(keys, kind="stable")])
        self._patients, self._sizes = np.unique(keys, return_counts=True)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def others(self, patient: str) -> Array:
        """Which of the patients are not that one."""
        return self._patients != patient

    def unusual(self, vectors: Array, patients: Sequence[str]) -> list[bool]:
        """For each slide: do its nearest patients explain it far worse than they do each other?

        So it is too where hardly any patient is known, since nothing then vouches for the slide.
        """
        if len(self._patients) < FEWEST_PATIENTS:
            return [True] * len(patients)
        points, found = unit_rows(vectors), []
        for start in range(0, len(points), _QUERIES_AT_ONCE):
            part = slice(start, start + _QUERIES_AT_ONCE)
            closest = self._closest_slides(points[part])
            for point, patient, cosines, rows in zip(
                points[part], patients[part], *closest, strict=True
            ):
                others = np.flatnonzero(self.others(patient))
                if len(others) > _NEIGHBOURS:
                    others = others[np.argpartition(-cosines[others], _NEIGHBOURS)[:_NEIGHBOURS]]
                found.append(_stands_out(point, self._vectors[rows[others]]))
        return found

    def _closest_slides(self, points: Array) -> tuple[Array, Array]:
        """The cosine and the row of each patient's closest slide, as (points, patients)."""
        cosines = points @ self._vectors.T
        best = np.maximum.reduceat(cosines, self._starts, axis=1)
        rows = (cosines == best.repeat(self._sizes, axis=1)) * np.arange(cosines.shape[1])
        return best, np.maximum.reduceat(rows, self._starts, axis=1)


def _stands_out(point: Array, neighbours: Array) -> bool:
    if len(neighbours) < FEWEST_PATIENTS:
        return True
    distances = _distances_from_the_rest(np.vstack([point, neighbours], dtype=np.float64))
    low, high = np.percentile(distances[1:], [25, 75])
    # The quartiles of a few patients are unsteady, so their fence stands further out.
    fence = _FENCE * max(1, _STEADY_PATIENTS / len(neighbours)) ** 0.5
    return bool(distances[0] > high + fence * (high - low))


def _distances_from_the_rest(points: Array) -> Array:
    """Each point's Mahalanobis distance from all the others, up to one factor, in closed form."""
    count, width = points.shape
    centred = points - points.mean(axis=0)
    gram = centred @ centred.T
    ridge = max(_SHRINKAGE * count * float(np.median(gram.diagonal())) / width, 1e-12)
    # The inverse's diagonal, by way of Cholesky's factor, costs a fraction of the whole inverse.
    root, _ = lapack.dtrtri(np.linalg.cholesky(gram + ridge * np.eye(count)), lower=True)
    # The 1 / count is a point's own pull on the mean.
    unexplained = ridge * np.square(root).sum(axis=0) - 1 / count
    return np.sqrt(np.maximum(1 / np.maximum(unexplained, 1e-12) - 1, 0))
