"""How like a query each part of one slide is."""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.sets.opened import RegionLibrary
from engine.regions.views import QueryView


def heat_map(
    library: RegionLibrary, view: QueryView, query_mpp: float | None, position: int
) -> Array:
    """Rows of level-0 x, y, side and similarity to the query, for one slide's anchors."""
    anchors = library.anchors(position)
    similarity = anchors.vectors @ unit_rows(view.vectors.mean(axis=0))
    rung = anchors.places[np.argmax(similarity), 2]
    rung = _matching_rung(library, view, query_mpp, position) or rung
    rows = anchors.places[:, 2] == rung
    sides = anchors.places[rows, 2] * library.embedding_set.stride
    return np.column_stack([anchors.places[rows, :2], sides, similarity[rows]])


def _matching_rung(
    library: RegionLibrary, view: QueryView, query_mpp: float | None, position: int
) -> float | None:
    """The slide's rung at the view's scale, if both scales are known and it has one."""
    slide_mpp = library.slides[position].mpp
    if query_mpp is None or slide_mpp is None:
        return None
    rungs = library.anchors(position).rungs
    error = np.abs(np.log2(rungs * slide_mpp / (query_mpp * view.shrink)))
    return float(rungs[error.argmin()]) if error.min() <= 0.55 else None
