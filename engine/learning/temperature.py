"""Turning several heads' logits into probabilities that mean what they say."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from engine.arrays import Array

_IMPOSSIBLE = -1e4


def fit_head_weights(logits: Array, codes: Array, allowed: Array) -> Array:
    """The weight of each head that best predicts held-out `codes`: temperature scaling, by head.

    `logits` is (slides, classes, heads) and `allowed` is (slides, classes).
    """
    truth = np.eye(logits.shape[1])[codes]
    allowed = allowed | (truth > 0)
    # Platt's soft targets: a few slides, all of them right, do not justify certainty.
    doubt = 2 / (len(codes) + 2)
    targets = (1 - doubt) * truth + doubt * allowed / allowed.sum(axis=1, keepdims=True)
    scale = np.maximum(logits.std(axis=1).mean(axis=0), 1e-6)
    scaled = logits.astype(np.float64) / scale

    def loss(weights: Array) -> tuple[float, Array]:
        logs = log_softmax(np.where(allowed, scaled @ weights, _IMPOSSIBLE), axis=1)
        gradient = np.einsum("sc,sch->h", np.exp(logs) - targets, scaled)
        return -float((targets * logs).sum()) / len(codes), gradient / len(codes)

    # The lower bound keeps a model that learnt nothing choosing, with next to no confidence.
    bounds = [(1e-3, None)] * len(scale)
    fitted = minimize(loss, np.ones(len(scale)), jac=True, bounds=bounds)
    return np.asarray(fitted.x / scale, np.float32)
