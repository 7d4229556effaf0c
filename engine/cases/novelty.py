"""Noticing a slide that is unlike anything in the bank."""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.cases.ranking import Bank, Query

_NEIGHBOURS = 128
_FEWEST_PATIENTS = 12
_SHRINKAGE = 0.1
_FENCE = 1.0
"""In interquartile ranges above the upper quartile. Tukey's 1.5 misses too many other organs."""


def is_unusual(bank: Bank, query: Query) -> bool:
    """Whether the query's nearest patients explain it far worse than they explain each other."""
    nearest = bank.rank(query, _NEIGHBOURS, "none").rows
    one_each = list({bank.slides[row].patient_key: row for row in nearest[::-1]}.values())
    if len(one_each) < _FEWEST_PATIENTS:
        return False
    points = np.vstack([query.description.pooled, bank.descriptions.pooled[one_each]])
    own, *others = _distances_from_the_rest(unit_rows(points).astype(np.float64))
    low, high = np.percentile(others, [25, 75])
    return bool(own > high + _FENCE * (high - low))


def _distances_from_the_rest(points: Array) -> Array:
    """Each point's Mahalanobis distance from all the others, up to one factor, in closed form."""
    count, width = points.shape
    centred = points - points.mean(axis=0)
    gram = centred @ centred.T
    ridge = max(_SHRINKAGE * count * float(np.median(gram.diagonal())) / width, 1e-12)
    # The 1 / count is a point's own pull on the mean.
    unexplained = ridge * np.linalg.inv(gram + ridge * np.eye(count)).diagonal() - 1 / count
    return np.sqrt(np.maximum(1 / np.maximum(unexplained, 1e-12) - 1, 0))
