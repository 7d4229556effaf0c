"""How a stretch of tissue looks, as one vector, from the anchors that are stored of it."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from engine.arrays import Array, unit_rows
from engine.errors import SlideScoutError
from engine.outlines import distances_to
from engine.records.regions import SlideRegion
from engine.regions.tones import UNKNOWN, tone_on
from engine.sets.opened import Members, OpenSet
from engine.sets.scales import working_mpp

_MOST_ANCHORS = 4096
_KEPT_SURVEYS = 16
_WAYS_TO_LIE = 8
"""Where there is room to shift, a search tries this many fields for each that fits."""


@dataclass(frozen=True)
class Appearance:
    """`direction` is a unit vector, and `length` how far the tissue is from the archive's mean."""

    direction: Array
    length: float
    tone: Array

    @classmethod
    def of(cls, vectors: Array, tone: Array = UNKNOWN) -> "Appearance":
        """From some anchors' vectors, as they are before they are scaled to length one."""
        length = float(np.linalg.norm(vectors.mean(axis=0)))
        return cls(unit_rows(unit_rows(vectors).sum(axis=0)), length, tone)


@dataclass(frozen=True)
class Field:
    """The query's field of view: `width` and `height` in pixels of about `mpp` µm."""

    width: float
    height: float
    mpp: float

    @property
    def side(self) -> float:
        """The side of a square of its area."""
        return math.sqrt(self.width * self.height)


@dataclass(frozen=True)
class Survey:
    """Fields from all over some slides: each one's slide, appearance and level-0 x, y and side.

    `share` is roughly their part of all that a search could find.
    """

    positions: Array
    directions: Array
    lengths: Array
    squares: Array
    share: float


_surveys: WeakKeyDictionary[Members, dict[object, Survey]] = WeakKeyDictionary()


def appearance_around(searched: OpenSet, position: int, centre: Array, side: float) -> Appearance:
    """That of a square of `side` pixels. Its `centre` is level-0 x, y and a level's downsample."""
    anchors = searched.vectors(position)
    xs, ys, levels = anchors.places.T[:3]
    rows = np.flatnonzero(levels == centre[2])
    away = np.maximum(np.abs(xs[rows] - centre[:1]), np.abs(ys[rows] - centre[1:2]))
    return Appearance.of(anchors.unscaled(rows[away <= max(side * centre[2] / 2, away.min())]))


def appearance_of_region(searched: OpenSet, example: SlideRegion, field: Field) -> Appearance:
    """That of a region at the query's magnification or, for a hit, at that of the hit."""
    position, region = searched.position(example.slide_id), example.region
    anchors = searched.vectors(position)
    sizes = anchors.levels[:, None] * (field.width, field.height)
    as_hit = np.isclose(sizes, (region.width, region.height), rtol=0.02).all(axis=1)
    level = (
        anchors.levels[as_hit][0] if as_hit.any() else nearest_level(searched, position, field.mpp)
    )
    rows = np.flatnonzero(anchors.places[:, 2] == level)
    away = distances_to(example.outline, region, anchors.places[rows, :2])
    if away.min() > searched.embedding_set.stride * level:
        raise SlideScoutError(f"The example {example.id} holds no tissue. Choose one that does.")
    rows = rows[away <= away.min()]
    rows = rows[:: len(rows) // _MOST_ANCHORS + 1]
    tone = tone_on(searched, position, anchors.places[rows, :2], level)
    return Appearance.of(anchors.unscaled(rows), tone)


def survey(searched: OpenSet, among: Array, field: Field, count: int) -> Survey:
    """About `count` fields like the query's, spread evenly over the slides that `among` marks."""
    # Rounded, so that queries of about one size and magnification share a survey.
    side, mpp = (2 ** (round(2 * math.log2(value)) / 2) for value in (field.side, field.mpp))
    known = _surveys.setdefault(searched.members, {})
    key = searched.embedding_set.projection, among.tobytes(), side, mpp, count
    if (found := known.get(key)) is None:
        if len(known) >= _KEPT_SURVEYS:
            known.clear()
        found = known[key] = _surveyed(searched, np.flatnonzero(among), side, mpp, count)
    return found


def _surveyed(searched: OpenSet, slides: Array, side: float, mpp: float, count: int) -> Survey:
    positions, appearances, squares = [], [], []
    chance, rooms = np.random.default_rng(0), []
    for position in np.sort(chance.permutation(slides)[:count]):
        places, level = searched.vectors(position).places, nearest_level(searched, position, mpp)
        centres = places.compress(places[:, 2] == level, axis=0)
        room = int(len(centres) * min(1, searched.embedding_set.stride / side) ** 2)
        rooms.append(room * _WAYS_TO_LIE if room > 1 else 1)
        if room <= 1:
            centres = centres.mean(axis=0, keepdims=True)
            centres[:, 2] = level
        taken = chance.permutation(len(centres))[: max(1, min(room, count // len(slides)))]
        for centre in centres[taken]:
            positions.append(position)
            appearances.append(appearance_around(searched, position, centre, side))
            squares.append(centre * (1, 1, side))
    directions = np.array([one.direction for one in appearances])
    lengths = np.array([one.length for one in appearances])
    share = len(appearances) / (float(np.mean(rooms)) * len(slides))
    return Survey(np.array(positions), directions, lengths, np.array(squares), share)


def nearest_level(searched: OpenSet, position: int, mpp: float) -> float:
    """The downsample of the slide's level that is nearest to a scale."""
    levels = searched.vectors(position).levels
    error = np.abs(np.log(levels * working_mpp(searched.slides[position]) / mpp))
    return float(levels[error.argmin()])
