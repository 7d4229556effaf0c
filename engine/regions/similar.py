"""Where else does tissue look like this? Anchors vote for places, which are ranked by meaning.

Everything here works from stored vectors: no slide is opened.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array, unit_rows
from engine.geometry import Region
from engine.index.shards import Neighbours
from engine.regions.library import RegionLibrary
from engine.regions.query import Query
from engine.regions.results import Hit, point_pairs
from engine.regions.shortlist import Shortlist
from engine.regions.views import View

_NEIGHBOURS = 48
_ANGLES = np.arange(-180, 180, 30)
_STEPS = np.array([0, -1, 1, -2, 2])
_SHIFTS = (_STEPS[:, None] + 1j * _STEPS).ravel()
_SPARE_PLACES = 20


@dataclass(frozen=True)
class _Place:
    """A spot that votes point to, on the rung of that `downsample`, and their square."""

    position: int
    x: float
    y: float
    downsample: float
    square: tuple[float, float]


def best_view(library: RegionLibrary, views: Sequence[View], allowed: Array) -> View:
    """Of a query's views at several scales, the one that the archive's tissue resembles most."""
    if len(views) == 1:
        return views[0]
    return max(views, key=lambda view: _neighbours(library, view, allowed, 8).scores.clip(0).mean())


def similar_regions(
    library: RegionLibrary,
    query: Query,
    view: View,
    query_mpp: float | None,
    allowed: Array,
    taken: Sequence[Hit],
    k: int,
) -> list[Hit]:
    """The `k` best regions that repeat neither each other nor those `taken`, over several slides.

    The search widens until it has `k` of them or has seen every allowed anchor.
    """
    a_slide = max(math.ceil(k / 5), math.ceil(k / max(1, allowed.sum())))
    slides_wanted = min(math.ceil(k / a_slide) + len(taken), allowed.sum())
    places: list[_Place] = []
    unvoted = allowed.copy()
    # A few slides may draw every vote, as the query's own does. Then the others are asked.
    while np.count_nonzero(allowed & ~unvoted) < slides_wanted:
        votes = _vote(library, query, view, query_mpp, _neighbours(library, view, unvoted), 0.8)
        if not votes:
            break
        places += _spread(votes, 2 * k + _SPARE_PLACES, 2 * a_slide + 1)
        unvoted[[place.position for place in places]] = False
    shortlist = Shortlist(taken, a_slide)
    fitted = [_fit_pose(library, query, view, place, settle=True) for place in places]
    for hit in sorted(fitted, key=lambda hit: -hit.score):
        shortlist.offer(hit)

    neighbours, available = _NEIGHBOURS, int(library.anchor_counts[allowed].sum())
    tried, exhausted = set(), False
    while len(shortlist) < k and not exhausted:
        neighbours *= 4
        exhausted = neighbours >= available
        found = _neighbours(library, view, allowed, min(neighbours, available))
        for place in _vote(library, query, view, query_mpp, found, 0.35):
            slide_id = library.slides[place.position].slide_id
            spot = (slide_id, place.downsample, place.square)
            if spot not in tried and not shortlist.covers(slide_id, place.x, place.y):
                tried.add(spot)
                shortlist.offer(_fit_pose(library, query, view, place, settle=False))
            if len(shortlist) == k:
                break
    return shortlist.best(k)


def heat_map(library: RegionLibrary, view: View, query_mpp: float | None, position: int) -> Array:
    """Rows of level-0 x, y, side and similarity to the query, for one slide's anchors."""
    anchors = library.anchors(position)
    similarity = anchors.vectors @ unit_rows(view.vectors.mean(axis=0))
    rung = anchors.places[np.argmax(similarity), 2]
    rung = _matching_rung(library, view, query_mpp, position) or rung
    rows = anchors.places[:, 2] == rung
    sides = anchors.places[rows, 2] * library.embedding_set.stride
    return np.column_stack([anchors.places[rows, :2], sides, similarity[rows]])


def _neighbours(
    library: RegionLibrary, view: View, allowed: Array, k: int = _NEIGHBOURS
) -> Neighbours:
    chosen = None if allowed.all() else allowed
    return library.vectors.anchor_index.search(library.anchor_shards, view.vectors, k, chosen)


def _matching_rung(
    library: RegionLibrary, view: View, query_mpp: float | None, position: int
) -> float | None:
    """The slide's rung at the view's scale, if both scales are known and it has one."""
    slide_mpp = library.slides[position].mpp
    if query_mpp is None or slide_mpp is None:
        return None
    rungs = library.anchors(position).rungs
    error = np.abs(np.log2(rungs * slide_mpp / (query_mpp * view.shrink)))
    return float(rungs[error.argmin()]) if error.min() <= 0.55 else None


def _vote(
    library: RegionLibrary,
    query: Query,
    view: View,
    query_mpp: float | None,
    found: Neighbours,
    share: float,
) -> list[_Place]:
    """Places, best first. Each query anchor votes once in a square of that `share` of the query."""
    voters, ranks = np.nonzero(found.shards >= 0)
    positions, scores = found.shards[voters, ranks], found.scores[voters, ranks]
    x, y, downsample = found.payload[voters, ranks].T
    weights = np.exp(4 * scores)
    if query_mpp is not None:
        slide_mpp = np.array([library.slides[position].mpp or np.nan for position in positions])
        other_scale = np.abs(np.log2(downsample * slide_mpp / (query_mpp * view.shrink))) > 0.55
        weights = np.where(other_scale, 0.01 * weights, weights)
    side = min(query.size) / view.shrink * downsample * share
    squares = np.column_stack([positions, downsample, x // side, y // side])
    _, first, square = np.unique(squares, axis=0, return_index=True, return_inverse=True)
    # Neighbours come best first, so the first of a voter's in a square is its best.
    _, counted = np.unique(square * len(view.points) + voters, return_index=True)
    support, x_sum, y_sum = (
        np.bincount(square[counted], (weights * values)[counted]) for values in (1, x, y)
    )
    return [
        _Place(
            int(positions[first[best]]),
            float(x_sum[best] / support[best]),
            float(y_sum[best] / support[best]),
            float(downsample[first[best]]),
            (squares[first[best], 2], squares[first[best], 3]),
        )
        for best in np.argsort(-support, kind="stable")
    ]


def _spread(places: Sequence[_Place], wanted: int, a_slide: int) -> list[_Place]:
    """The best places, with no slide's surplus ahead of another slide's turn."""
    seen: Counter[int] = Counter()
    rounds = []
    for place in places:
        rounds.append(seen[place.position] // a_slide)
        seen[place.position] += 1
    return [places[row] for row in np.argsort(rounds, kind="stable")[:wanted]]


def _fit_pose(
    library: RegionLibrary, query: Query, view: View, place: _Place, *, settle: bool
) -> Hit:
    """The turn, mirror and, if it may `settle`, shift at which most of the anchors agree."""
    anchors = library.anchors(place.position)
    zoom = place.downsample / view.shrink
    spacing = library.embedding_set.stride * place.downsample
    upright = (view.points - np.divide(query.size, 2)) @ (1, 1j) * zoom
    turns = np.exp(1j * np.radians(_ANGLES))[:, None]
    turned = np.concatenate([turns * upright, turns * -upright.conj()])
    step = max(spacing / 2, 0.12 * min(query.size) * zoom)
    centres = complex(place.x, place.y) + step * (_SHIFTS if settle else _SHIFTS[:1])
    landed = centres[:, None, None] + turned

    # A small table from grid squares to the anchors near the place; the last row stands for glass.
    spots = anchors.places[:, 0] + 1j * anchors.places[:, 1]
    distance = np.where(
        anchors.places[:, 2] == place.downsample, np.abs(spots - centres[0]), np.inf
    )
    origin, reach = spots[distance.argmin()], np.abs(landed - centres[0]).max() + spacing
    near = np.flatnonzero(distance <= max(reach, distance.min()))
    half = int((reach + distance.min()) / spacing) + 2

    def squares(points: Array) -> tuple[Array, Array]:
        grid = (points - origin) / spacing + complex(half + 0.5, half + 0.5)
        return grid.imag.astype(int), grid.real.astype(int)

    table = np.full((2 * half + 1, 2 * half + 1), len(near))
    table[squares(spots[near])] = np.arange(len(near))
    vectors = np.vstack([anchors.vectors_at(near), np.zeros_like(view.vectors[:1])])
    under = table[squares(landed)]
    similarity = (view.vectors @ vectors.T)[np.arange(len(upright)), under]
    agreement = similarity.mean(axis=2)
    shift, pose = np.unravel_index(agreement.argmax(), agreement.shape)

    covered = under[shift, pose] < len(near)
    whole = unit_rows(vectors[under[shift, pose]].sum(axis=0)) @ unit_rows(view.vectors.sum(axis=0))
    score = (agreement[shift, pose] + whole * np.sqrt(covered.mean())) / 2
    region = Region(
        float(centres[shift].real),
        float(centres[shift].imag),
        query.size[0] * zoom,
        query.size[1] * zoom,
        float(_ANGLES[pose % len(_ANGLES)]),
        bool(pose >= len(_ANGLES)),
    )
    agreeing = covered & (similarity[shift, pose] >= agreement[shift, pose])
    matches = point_pairs(
        view.points[agreeing] * query.shrink, anchors.places[near[under[shift, pose, agreeing]], :2]
    )
    return Hit(library.slides[place.position].slide_id, region, float(score), False, matches)
