"""Turning several heads' logits into probabilities that mean what they say."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from engine.arrays import Array

_IMPOSSIBLE = -1e4


def fit_head_weights(logits: Array, codes: Array, allowed: Array) -> Array:
    """Calibrate each head on held-out `codes`, and then their sum.

    `logits` is (slides, classes, heads) and `allowed` is (slides, classes). Weights fitted
    jointly all but silence the ridge, and are right less often.
    """
    alone = np.array([_sharpness(head, codes, allowed) for head in np.moveaxis(logits, 2, 0)])
    return np.asarray(alone * _sharpness(logits @ alone, codes, allowed), np.float32)


def _sharpness(logits: Array, codes: Array, allowed: Array) -> float:
    """Temperature scaling: the factor with which one head's logits best predict the codes."""
    truth = np.eye(logits.shape[1])[codes]
    allowed = allowed | (truth > 0)
    # Platt's soft targets: a few slides, all of them right, do not justify certainty.
    doubt = 2 / (len(codes) + 2)
    targets = (1 - doubt) * truth + doubt * allowed / allowed.sum(axis=1, keepdims=True)
    scale = max(float(logits.std(axis=1).mean()), 1e-6)
    scaled = logits.astype(np.float64) / scale

    def loss(factor: Array) -> tuple[float, Array]:
        logs = log_softmax(np.where(allowed, scaled * factor, _IMPOSSIBLE), axis=1)
        gradient = np.array([((np.exp(logs) - targets) * scaled).sum()])
        return -float((targets * logs).sum()) / len(codes), gradient / len(codes)

    # The lower bound keeps a model that learnt nothing choosing, with next to no confidence.
    return float(minimize(loss, np.ones(1), jac=True, bounds=[(1e-3, None)]).x[0]) / scale
