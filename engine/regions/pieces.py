"""The piece of a query that lies on a slide, when the rest of it shows something else."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.geometry import translation
from engine.records.regions import Box
from engine.regions.agreement import AGREES, DIFFERS, best_box
from engine.regions.seams import SMALLEST_PANEL, snapped
from engine.regions.verification import Alignment, compare, verify
from engine.slides.query import Query
from engine.slides.slide import Slide

_AGREEING = 0.75
"""More than is asked of a whole picture, since a piece is chosen for agreeing."""
_TRIMS = 2


@dataclass(frozen=True)
class Piece:
    """A `box` of the query that agrees with a slide, and the `agreement` of the whole query."""

    box: Box
    alignment: Alignment
    agreement: Array


def pose_around(
    query: Query, slide: Slide, slide_mpp: float | None, matrix: Array, points: Array
) -> Array | None:
    """The query's matrix made exact among its matched `points`, if the pixels agree there."""
    low, high = points.min(axis=0), points.max(axis=0)
    sides = np.minimum(np.maximum(high - low, max(SMALLEST_PANEL, query.side / 5)), query.size)
    left, top = np.clip((low + high - sides) / 2, 0, query.size - sides).astype(int).tolist()
    box = left, top, int(sides[0]), int(sides[1])
    found = verify(query.crop(box), slide, slide_mpp, matrix @ translation(left, top))
    return None if found is None else found.matrix @ translation(-left, -top)


def agreeing_piece(
    query: Query, slide: Slide, slide_mpp: float | None, matrix: Array
) -> Piece | None:
    """The largest box of the query that agrees throughout with the slide at `matrix`."""
    whole = agreement = compare(query, slide, matrix)
    crop, left, top = query, 0, 0
    # A box is seen more closely than the whole was, which may show more to trim.
    for _ in range(_TRIMS):
        box = best_box(agreement == AGREES, agreement == DIFFERS, crop.size)
        x, y, width, height = snapped(crop.pixels, box, round(crop.side / 25))
        if min(width, height) < SMALLEST_PANEL:
            return None
        left, top = left + x, top + y
        crop = query.crop((left, top, width, height))
        found = verify(crop, slide, slide_mpp, matrix @ translation(left, top))
        if found is None:
            return None
        if found.throughout:
            sure = found.correlation >= _AGREEING
            return Piece((left, top, width, height), found, whole) if sure else None
        agreement = found.agreement
    return None
