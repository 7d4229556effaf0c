"""URICA's appendix E: how much can be said of the similarity between anchors, at a given stride."""

import numpy as np

from engine.arrays import Array
from engine.records.strides import PAPER_ALPHA, PAPER_STRIDE, STRIDES, Bounds
from engine.sets.windows import WINDOW

LEAST_SIMILARITY = 0.5
"""The appendix's k: the analysis is of anchors that are at least this similar."""

_DRAWS = 4000
_LARGEST_POWER = 900
"""A float would overflow not far beyond."""


def overlap(dx: Array | float, dy: Array | float) -> Array:
    """The degree of coincidence δ of two windows that are displaced by that much."""
    return np.asarray((1 - np.abs(dx) / WINDOW) * (1 - np.abs(dy) / WINDOW))


def closed_form(stride: float, alpha: float) -> float:
    """The last line of E.2: an upper limit on the interval's length, summed over the square."""
    ratio = WINDOW / (WINDOW - stride)
    spread = ratio ** min(4 * alpha, _LARGEST_POWER) - ratio ** (-2 * alpha)
    return float(2 * stride**2 * (1 - LEAST_SIMILARITY) ** 4 * spread)


def eta(tolerance: float) -> float:
    """The η of E.3, which the paper leaves open. A tolerance of 1 gives its stride at its α."""
    return tolerance * closed_form(PAPER_STRIDE, PAPER_ALPHA)


def recommend_stride(alpha: float, tolerance: float) -> int:
    """The widest stride whose closed form stays within the tolerance, or else the narrowest."""
    passing = (stride for stride in STRIDES if closed_form(stride, alpha) <= eta(tolerance))
    return max(passing, default=STRIDES[0])


def bounds_by_stride(alpha: float, seed: int = 0) -> list[Bounds]:
    """The bounds at every stride, from the same random points and anchors."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 1, (2, _DRAWS, 1))
    observed = rng.uniform(LEAST_SIMILARITY, 1, (_DRAWS, 4))
    bounds = []
    for stride in STRIDES:
        decay = overlap(stride * (x - (0, 1, 0, 1)), stride * (y - (0, 0, 1, 1))) ** alpha
        lower, upper = _interval((1 + LEAST_SIMILARITY) / 2, decay)
        low, high = _interval(observed, decay)
        # Independent anchors can contradict each other, and then leave no interval.
        summed = stride**2 * float(np.maximum(high - low, 0).mean())
        means = float(lower.mean()), float(upper.mean())
        bounds.append(Bounds(stride, *means, closed_form(stride, alpha), summed))
    return bounds


def _interval(observed: Array | float, decay: Array) -> tuple[Array, Array]:
    """Equations 12 and 7: the tightest of the four anchors' bounds."""
    return (observed * decay).max(axis=1), (1 - (1 - observed) * decay).min(axis=1)
