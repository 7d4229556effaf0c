"""The bank as a flat map, by t-SNE (van der Maaten and Hinton, 2008).

A projection will not do: it shrinks well-separated labels to dots, and piles many labels up.
"""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.index.exact import nearest

_MOST_LAID_OUT = 600
_PERPLEXITY = 30
_STEPS = 500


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
    from sklearn.manifold import TSNE  # Slow to import, and only the map needs it.

    perplexity = np.clip(len(points) / 4, 1.5, _PERPLEXITY)
    # The usual start, from principal components, divides by zero if the slides are all the same.
    tsne = TSNE(perplexity=perplexity, max_iter=_STEPS, init="random", random_state=0)
    return tsne.fit_transform(points)
