"""How like a query each part of one slide is."""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.sets.kind import EmbeddedQuery
from engine.sets.opened import OpenSet


def heat_squares(
    searched: OpenSet, position: int, embedded: EmbeddedQuery, mpp: float | None
) -> Array:
    """Rows of level-0 centre x, centre y, side and cosine, for a query whose scale is `mpp`."""
    anchors, slide_mpp = searched.vectors(position), searched.slides[position].mpp
    similarity = anchors.at(None) @ unit_rows(embedded.vectors.mean(axis=0))
    level = anchors.places[np.argmax(similarity), 2]
    if mpp and slide_mpp:
        # The level at the query's own scale, if the slide has one.
        error = np.abs(np.log2(anchors.levels * slide_mpp / (mpp * embedded.shrink)))
        level = anchors.levels[error.argmin()] if error.min() <= 0.55 else level
    rows = anchors.places[:, 2] == level
    sides = anchors.places[rows, 2] * searched.embedding_set.stride
    return np.column_stack([anchors.places[rows, :2], sides, similarity[rows]])
