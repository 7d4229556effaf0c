"""Where else does tissue look like this? Anchors vote for places, which are ranked by meaning.

Everything here works from stored vectors: no slide is opened.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.index.shards import Neighbours
from engine.records.regions import Hit
from engine.regions.distinct import DistinctHits
from engine.regions.poses import Spot, fit_pose
from engine.sets.kind import EmbeddedQuery
from engine.sets.opened import OpenSet
from engine.slides.query import Query
from engine.store.columns import PATIENT_KEY

_NEIGHBOURS = 48
_SPARE_PLACES = 20


def similar_regions(
    searched: OpenSet,
    query: Query,
    embedded: EmbeddedQuery,
    query_mpp: float | None,
    allowed: Array,
    taken: Sequence[Hit],
    k: int,
) -> list[Hit]:
    """The `k` best regions that repeat neither each other nor those `taken`, over several slides.

    The search widens until it has `k` of them or has seen every allowed anchor.
    """
    a_slide = max(math.ceil(k / 5), math.ceil(k / max(1, allowed.sum())))
    own = allowed & _of_the_same_patients(searched, taken)

    def vote(voters: Array) -> list[Spot]:
        votes = _vote(
            searched,
            query,
            embedded,
            query_mpp,
            searched.nearest(embedded.vectors, _NEIGHBOURS, voters),
            0.8,
        )
        return _spread(votes, 2 * k + _SPARE_PLACES, 2 * a_slide + 1)

    # The query's own patient would draw nearly every vote, and leave the others a few strays.
    places = vote(own)[: (2 * a_slide + 1) * own.sum()] if own.any() else []
    slides_wanted = math.ceil(k / a_slide)
    unvoted = allowed & ~own
    if unvoted.sum() < slides_wanted:
        unvoted = allowed.copy()
        unvoted[[place.position for place in places]] = False
    goal = max(0, unvoted.sum() - slides_wanted)
    while unvoted.sum() > goal and (votes := vote(unvoted)):
        places += votes
        unvoted[[place.position for place in votes]] = False
    kept = DistinctHits(taken, a_slide)
    fitted = [fit_pose(searched, query, embedded, place, settle=True) for place in places]
    for hit in sorted(fitted, key=lambda hit: -hit.score):
        kept.offer(hit)

    neighbours, available = _NEIGHBOURS, int(searched.counts[allowed].sum())
    tried, exhausted = set(), False
    while len(kept) < k and not exhausted:
        neighbours *= 4
        exhausted = neighbours >= available
        found = searched.nearest(embedded.vectors, min(neighbours, available), allowed)
        for place in _vote(searched, query, embedded, query_mpp, found, 0.35):
            slide_id = searched.slides[place.position].slide_id
            spot = (slide_id, place.downsample, place.square)
            if spot not in tried and not kept.covers(slide_id, place.x, place.y):
                tried.add(spot)
                kept.offer(fit_pose(searched, query, embedded, place, settle=False))
            if len(kept) == k:
                break
    return kept.best(k)


def _of_the_same_patients(searched: OpenSet, hits: Sequence[Hit]) -> Array:
    patients = {searched.snapshot.slides[hit.slide_id].patient_key for hit in hits}
    return searched.columns.among(PATIENT_KEY, patients)


def _vote(
    searched: OpenSet,
    query: Query,
    embedded: EmbeddedQuery,
    query_mpp: float | None,
    found: Neighbours,
    share: float,
) -> list[Spot]:
    """Places, best first. Each query anchor votes once in a square of that `share` of the query."""
    voters, ranks = np.nonzero(found.shards >= 0)
    positions, scores = found.shards[voters, ranks], found.scores[voters, ranks]
    x, y, downsample = found.payload[voters, ranks].T
    weights = np.exp(4 * scores)
    if query_mpp is not None:
        slide_mpp = np.array([searched.slides[position].mpp or np.nan for position in positions])
        other_scale = np.abs(np.log2(downsample * slide_mpp / (query_mpp * embedded.shrink))) > 0.55
        weights = np.where(other_scale, 0.01 * weights, weights)
    side = min(query.size) / embedded.shrink * downsample * share
    squares = np.column_stack([positions, downsample, x // side, y // side])
    _, first, square = np.unique(squares, axis=0, return_index=True, return_inverse=True)
    # Neighbours come best first, so the first of a voter's in a square is its best.
    _, counted = np.unique(square * len(embedded.points) + voters, return_index=True)
    support, x_sum, y_sum = (
        np.bincount(square[counted], (weights * values)[counted]) for values in (1, x, y)
    )
    return [
        Spot(
            int(positions[first[best]]),
            float(x_sum[best] / support[best]),
            float(y_sum[best] / support[best]),
            float(downsample[first[best]]),
            (squares[first[best], 2], squares[first[best], 3]),
        )
        for best in np.argsort(-support, kind="stable")
    ]


def _spread(places: Sequence[Spot], wanted: int, a_slide: int) -> list[Spot]:
    """The best places, with no slide's surplus ahead of another slide's turn."""
    seen: Counter[int] = Counter()
    rounds = []
    for place in places:
        rounds.append(seen[place.position] // a_slide)
        seen[place.position] += 1
    return [places[row] for row in np.argsort(rounds, kind="stable")[:wanted]]
