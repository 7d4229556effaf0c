"""A closer look for a view of a few dozen cells: at its likeliest places, then at their pixels.

Such a view holds some five stored keypoints, most of them cut by its edge, and often none that is
in the index.
"""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import unit_rows
from engine.records.regions import SlideFilter
from engine.regions.locating import Locator
from engine.regions.matches import Probes, match_all, query_probes
from engine.regions.voting import match_groups, propose
from engine.sets.keypoints import FINEST_SIZE, Detected, detect_keypoints, index_vectors
from engine.sets.kind import SlideVectors
from engine.sets.opened import OpenSet
from engine.sets.scales import levels_of
from engine.slides.query import Query, resized, shrunk_size
from engine.slides.slide import Slide

# Sides are in pixels of a slide's finest level: 2 µm, as a rule.
_TINY_SIDE = 80
_USUAL_TINY_SIDE, _USUAL_SMALL_SIDE, _LARGEST_SIDE = 54, 100, 200
_CONTEXT_SIDE = 128
_SQUARE_SIDE, _MARGIN = 120, 8
_NEIGHBOURS = 1500
_MOST_KEYPOINTS, _MOST_SLIDES = 300_000, 64
_GLANCES = 24
_MOST_SQUARES, _SQUARES_AT_ONCE = 32, 8
_FINER_SIDE, _FINER_AN_OCTAVE = 150, 60
_MOST_ENLARGED = 1.5
_SHARPEST_LEVEL = 8
"""That of a 40x scan. A view with more pixels than it gives was enlarged by the screen."""
_COARSE_GRAIN = 1.0
"""Views 0.1 mm across are nearly all below this, and three in four of those over 0.3 mm above."""


@dataclass(frozen=True)
class Square:
    """A square of a slide's finest `level`, with its corner in level-0 pixels."""

    position: int
    x: float
    y: float
    level: float

    def is_sharp_enough(self, query: Query, side: float) -> bool:
        """A view is seldom taken at more than the magnification at which its slide was scanned."""
        return min(query.side / side, _SHARPEST_LEVEL) <= _MOST_ENLARGED * self.level

    @property
    def has_finer_pixels(self) -> bool:
        """Whether the file shows more than its finest level, and so has finer keypoints to give."""
        return self.level > 1.4


def look_closer(locator: Locator, similar: OpenSet) -> None:
    """Have a locator that has found nothing search where `similar` has tissue like its query."""
    keypoints, query, only = locator.keypoints, locator.query, locator.only
    if keypoints is None or (side := _supposed_side(query, keypoints)) is None:
        return
    squares = _likeliest_squares(keypoints, similar, query, side, only)
    if not (probes := _coarse_probes(query, side)):
        return
    matches = match_all(_likeliest_slides(keypoints, squares, only), probes)
    if side > _TINY_SIDE:
        locator.follow(keypoints.vectors, probes, matches, _GLANCES)
        return
    # Even a single match is tried on the pixels.
    for group in match_groups(query, matches, _GLANCES):
        locator.glance_at(*propose(keypoints.vectors, query, probes, [group]))
        if locator.confirmed:
            return
    finer = [one for one in squares if one.has_finer_pixels and one.is_sharp_enough(query, side)]
    _look_at_pixels(locator, finer[:_MOST_SQUARES])


def _look_at_pixels(locator: Locator, squares: list[Square]) -> None:
    if not (probes := query_probes(locator.query, _FINER_SIDE, _FINER_AN_OCTAVE)):
        return
    for start in range(0, len(squares), _SQUARES_AT_ONCE):
        some = squares[start : start + _SQUARES_AT_ONCE]
        finer = {
            position: _finer_keypoints(slide, [one for one in some if one.position == position])
            for position in dict.fromkeys(square.position for square in some)
            if (slide := locator.open(position))
        }
        if locator.follow(finer.__getitem__, probes, match_all(finer, probes), _GLANCES // 4):
            return


def _supposed_side(query: Query, keypoints: OpenSet) -> float | None:
    """By its stated scale, or by its grain: nuclei are large in a tiny view. None if large."""
    if query.mpp and not keypoints.mostly_unscaled:
        side = query.side * query.mpp / keypoints.finest_common_mpp
        return side if side <= _LARGEST_SIDE else None
    grey = resized(query.grey, shrunk_size(query.size, query.side / 128)).astype(np.float32)
    sharp, soft, blurred = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.4, 2.8))
    coarse = np.abs(sharp - soft).mean() < _COARSE_GRAIN * np.abs(soft - blurred).mean()
    return _USUAL_TINY_SIDE if coarse else _USUAL_SMALL_SIDE


def _coarse_probes(query: Query, side: float) -> Probes:
    """The few keypoints that are large enough to be stored. Each zoom shows a few more of them."""
    zooms = (1.2, 1.5, 1.9, 2.4) if side <= _TINY_SIDE else (1.5, 2.9)
    seen = [vars(query_probes(query, zoom * side, 48).keypoints).values() for zoom in zooms]
    return Probes(Detected(*map(np.concatenate, zip(*seen, strict=True))))


def _likeliest_squares(
    keypoints: OpenSet, similar: OpenSet, query: Query, side: float, only: SlideFilter
) -> list[Square]:
    """Squares whose anchors are like the query at that `side`, best first."""
    if similar.kind.one_level:  # Its patches say nothing of a view that is smaller than they are.
        return []
    vector = unit_rows(similar.embed(_in_context(query, side), 1).vectors.mean(axis=0))
    found = similar.nearest(vector[None], _NEIGHBOURS, similar.passing(only))
    votes: Counter[Square] = Counter()
    for rank, (shard, place) in enumerate(zip(found.shards[0], found.payload[0], strict=True)):
        if shard >= 0 and (record := similar.slides[shard]).slide_id in keypoints.positions:
            level = levels_of(record, keypoints.embedding_set.mpp)[0]
            if place[2] < 1.5 * level:
                x, y = (place[:2] // (_SQUARE_SIDE * level) * _SQUARE_SIDE * level).tolist()
                square = Square(keypoints.positions[record.slide_id], x, y, level)
                votes[square] += _NEIGHBOURS * 100 // (rank + 30)
    ranked = [square for square, _ in votes.most_common()]
    return sorted(ranked, key=lambda square: not square.is_sharp_enough(query, side))


def _likeliest_slides(
    keypoints: OpenSet, squares: list[Square], only: SlideFilter
) -> dict[int, SlideVectors]:
    """The keypoints of those squares' slides, and then of others, as far as there is time for."""
    others = np.flatnonzero(keypoints.passing(only))[:_MOST_SLIDES].tolist()
    positions = [*dict.fromkeys([square.position for square in squares] + others)][:_MOST_SLIDES]
    counts = keypoints.counts[positions]
    fitting = np.count_nonzero(np.cumsum(counts) - counts < _MOST_KEYPOINTS)
    return {position: keypoints.vectors(position) for position in positions[:fitting]}


def _finer_keypoints(slide: Slide, squares: list[Square]) -> SlideVectors:
    """The keypoints of an octave below the stored ones, in those squares of one slide."""
    places, descriptors = [], []
    for square in squares:
        corner = np.array([square.x, square.y]) - _MARGIN * square.level
        side = 2 * (_SQUARE_SIDE + 2 * _MARGIN)
        pixels = slide.read(corner[0], corner[1], (side, side), square.level / 2)
        found = detect_keypoints(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 1)
        inside = (np.abs(found.places[:, :2] - side / 2) <= _SQUARE_SIDE).all(axis=1)
        found = found[inside & (found.places[:, 2] < 4 * FINEST_SIZE)]
        places.append(found.places * (*[square.level / 2] * 3, 1) + (*corner, 0, 0))
        descriptors.append(found.descriptors)
    vectors = index_vectors(np.concatenate(descriptors))
    return SlideVectors(
        np.concatenate(places), lambda rows: vectors if rows is None else vectors[rows]
    )


def _in_context(query: Query, side: float) -> Query:
    """The view at `side` pixels amid its own reflections, since an anchor sees tissue all round."""
    size = shrunk_size(query.size, query.side / side)
    across, down = (max(0, _CONTEXT_SIDE - length) // 2 for length in size)
    pixels, grey, usable, tissue = (
        np.pad(
            resized(layer, size), [(down,) * 2, (across,) * 2, (0, 0)][: layer.ndim], "symmetric"
        )
        for layer in (query.pixels, query.grey, query.usable, query.tissue)
    )
    return Query(pixels, grey, usable, tissue, None, (grey.shape[1], grey.shape[0]))
