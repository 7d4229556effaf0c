"""Embedding a query at the scale that suits the archive."""

import math
from collections.abc import Sequence
from typing import Protocol

from engine.arrays import Array
from engine.records.regions import Hit
from engine.sets.kind import EmbeddedQuery
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.slides.query import Query

MOST_PIXELS = 560**2
_FEWEST_PIXELS = 104**2


class SizedQuery(Protocol):
    """All that similar tissue needs of a query once it is embedded. It may have no pixels."""

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height, in the pixels to which its points refer."""

    @property
    def shrink(self) -> float:
        """Pixels of the image as given, to one of those."""


def whole_places(places: Sequence[Hit]) -> list[Hit]:
    """The places whose pixels agree with all of the query."""
    return [hit for hit in places if hit.same_tissue and hit.part is None]


def measured_scale(searched: OpenSet, query: Query, confirmed: Sequence[Hit]) -> float | None:
    """The query's µm/px as its own slide tells it, or else as it was stated."""
    for hit in confirmed:
        if slide_mpp := searched.snapshot.slides[hit.slide_id].mpp:
            return slide_mpp * hit.region.width / query.size[0]
    return query.mpp


def embed_as_placed(
    searched: OpenSet, query: Query, places: Sequence[Hit], allowed: Array
) -> tuple[EmbeddedQuery, float | None]:
    """The query at the scale that the `places` of its own tissue tell, and that scale if known."""
    confirmed = whole_places(places)
    query_mpp = measured_scale(searched, query, confirmed)
    if not (searched.mostly_unscaled and confirmed):
        return embed_to_fit(searched, query, query_mpp, allowed), query_mpp
    # Whatever the slide's true scale, the hit tells which of its levels fits.
    hit = confirmed[0]
    mpp = working_mpp(searched.snapshot.slides[hit.slide_id]) * hit.region.width / query.size[0]
    return searched.embed(query, _shrink_for_scale(searched, query, mpp)), query_mpp


def embed_to_fit(
    searched: OpenSet, query: Query, query_mpp: float | None, allowed: Array
) -> EmbeddedQuery:
    """The query at its known scale, or else at the one that the archive's tissue resembles most."""
    if query_mpp is not None and not searched.mostly_unscaled:
        return searched.embed(query, _shrink_for_scale(searched, query, query_mpp))
    tried = [searched.embed(query, shrink) for shrink in _shrinks_to_try(searched, query)]
    if len(tried) == 1:
        return tried[0]
    return max(
        tried,
        key=lambda one: searched.nearest(one.vectors, 8, allowed, quick=True).scores.clip(0).mean(),
    )


def _shrink_for_scale(searched: OpenSet, query: Query, query_mpp: float) -> float:
    """The shrink that puts a query of known scale on the finest level that is quick to encode."""
    area = math.prod(query.size)
    shrink = searched.finest_common_mpp / query_mpp
    while area / shrink**2 > MOST_PIXELS and not searched.kind.one_level:
        shrink *= 2
    return shrink


def _shrinks_to_try(searched: OpenSet, query: Query) -> list[float]:
    """Shrinks an octave apart, so that one of them is near some level of the archive."""
    if searched.kind.one_level:
        # The picture as one patch, and then as more, for as long as they show anything.
        sides = [float(min(query.size))]
        while (sides[-1] / 2) ** 2 >= _FEWEST_PIXELS:
            sides.append(sides[-1] / 2)
        return [side / searched.embedding_set.stride for side in sides]
    area = math.prod(query.size)
    shrinks = [max(1.0, math.sqrt(area / MOST_PIXELS))]
    while area / (2 * shrinks[-1]) ** 2 >= _FEWEST_PIXELS:
        shrinks.append(2 * shrinks[-1])
    return shrinks
