"""The bank as a flat map, by t-SNE (van der Maaten and Hinton, 2008).

A projection will not do: it shrinks well-separated labels to dots, and piles many labels up.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax

from engine.arrays import Array, unit_rows
from engine.index.exact import nearest

_MOST_LAID_OUT = 600
_PERPLEXITY = 30
_STEPS, _EXAGGERATED_STEPS = 250, 60
_EXAGGERATION = 4


def flat_map(vectors: Array) -> Array:
    """Each slide's x and y. Of a large bank, a sample is laid out and the rest are put near it."""
    points = unit_rows(vectors)
    if len(points) < 3:
        return np.eye(len(points), 2)
    drawn = np.random.default_rng(0).permutation(len(points))[:_MOST_LAID_OUT]
    layout = _tsne(points[drawn])
    _, neighbours = nearest(points[drawn], points, 3)
    places = np.average(layout[neighbours], axis=1, weights=(6, 2, 1))
    places[drawn] = layout
    return np.asarray(places)


def _tsne(points: Array) -> Array:
    wanted = _affinities(points).astype(np.float32)
    layout = np.random.default_rng(0).normal(0, 0.01, (len(points), 2))
    velocity = np.zeros_like(layout)
    for step in range(_STEPS):
        closeness = 1 / (1 + cdist(layout, layout, "sqeuclidean").astype(np.float32))
        np.fill_diagonal(closeness, 0)
        boost = _EXAGGERATION if step < _EXAGGERATED_STEPS else 1
        pull = (boost * wanted - closeness / closeness.sum()) * closeness
        force = pull @ layout - pull.sum(axis=1, keepdims=True) * layout
        velocity = 0.8 * velocity + len(points) / boost * force
        layout += velocity
    return layout


def _affinities(points: Array) -> Array:
    """Each pair's share of all nearness, when every point has equally many neighbours."""
    cosines = (points @ points.T).astype(np.float64)
    np.fill_diagonal(cosines, -np.inf)
    entropy = np.log(np.clip(len(points) / 4, 1.5, _PERPLEXITY))
    log_sharpness = np.zeros((len(points), 1))
    for step in 8 / 2 ** np.arange(12):
        shares = softmax(np.exp(log_sharpness) * cosines, axis=1)
        log_sharpness += step * np.sign(entr(shares).sum(axis=1, keepdims=True) - entropy)
    return np.asarray((shares + shares.T) / (2 * len(points)))
