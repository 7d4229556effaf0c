"""Laying a query on a spot of similar tissue, at the turn and shift that suit its anchors best."""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.geometry import Region
from engine.records.regions import Hit
from engine.regions.hits import point_pairs
from engine.regions.spots import Spot
from engine.sets.kind import EmbeddedQuery
from engine.sets.opened import OpenSet
from engine.slides.query import Query

_ANGLES = np.arange(-180, 180, 30)
_STEPS = np.array([0, -1, 1, -2, 2])
_SHIFTS = (_STEPS[:, None] + 1j * _STEPS).ravel()


def fit_pose(
    searched: OpenSet, query: Query, embedded: EmbeddedQuery, place: Spot, *, settle: bool
) -> tuple[Hit, Array]:
    """The turn, mirror and, if it may `settle`, shift at which most of the anchors agree.

    With the hit, as yet unscored, comes the direction of its look: shorter the more of it is glass.
    """
    anchors, slide = searched.vectors(place.position), searched.slides[place.position]
    zoom = place.downsample / embedded.shrink
    spacing = searched.embedding_set.stride * place.downsample
    upright = (embedded.points - np.divide(query.size, 2)) @ (1, 1j) * zoom
    turns = np.exp(1j * np.radians(_ANGLES))[:, None]
    turned = np.concatenate([turns * upright, turns * -upright.conj()])
    step = max(spacing / 2, 0.12 * min(query.size) * zoom)
    centres = complex(place.x, place.y) + step * (_SHIFTS if settle else _SHIFTS[:1])
    centres, overhang = _within(centres, np.multiply(query.size, zoom), (slide.width, slide.height))
    landed = centres[:, :, None] + turned
    middle = complex(place.x, place.y)

    # A small table from grid squares to the anchors near the place; the last row stands for glass.
    spots = anchors.places[:, 0] + 1j * anchors.places[:, 1]
    distance = np.where(anchors.places[:, 2] == place.downsample, np.abs(spots - middle), np.inf)
    origin, reach = spots[distance.argmin()], np.abs(landed - middle).max() + spacing
    near = np.flatnonzero(distance <= max(reach, distance.min()))
    half = int((reach + distance.min()) / spacing) + 2

    def squares(points: Array) -> tuple[Array, Array]:
        grid = (points - origin) / spacing + complex(half + 0.5, half + 0.5)
        return grid.imag.astype(int), grid.real.astype(int)

    table = np.full((2 * half + 1, 2 * half + 1), len(near))
    table[squares(spots[near])] = np.arange(len(near))
    vectors = np.vstack([anchors.at(near), np.zeros_like(embedded.vectors[:1])])
    under = table[squares(landed)]
    similarity = (embedded.vectors @ vectors.T)[np.arange(len(upright)), under]
    agreement = similarity.mean(axis=2)
    shift, pose = np.unravel_index(
        (agreement - 2 * (overhang > overhang.min() + 1)).argmax(), agreement.shape
    )

    covered = under[shift, pose] < len(near)
    direction = unit_rows(vectors[under[shift, pose]].sum(axis=0)) * np.sqrt(covered.mean())
    region = Region(
        float(centres[shift, pose].real),
        float(centres[shift, pose].imag),
        query.size[0] * zoom,
        query.size[1] * zoom,
        float(_ANGLES[pose % len(_ANGLES)]),
        bool(pose >= len(_ANGLES)),
    )
    agreeing = covered & (similarity[shift, pose] >= agreement[shift, pose])
    matches = point_pairs(
        embedded.points[agreeing] * query.shrink,
        anchors.places[near[under[shift, pose, agreeing]], :2],
    )
    return Hit(slide.slide_id, region, 0.0, False, matches), direction


def _within(centres: Array, size: Array, slide: tuple[int, int]) -> tuple[Array, Array]:
    """For each pose, centres that keep the outline on the slide, and how much still juts out."""
    turn = np.radians(np.tile(_ANGLES, 2))
    along, across = np.abs(np.cos(turn)), np.abs(np.sin(turn))
    extent = np.column_stack([along, across]) @ [size, size[::-1]]
    margin = np.minimum(extent, slide) / 2
    x = np.clip(centres.real[:, None], margin[:, 0], slide[0] - margin[:, 0])
    y = np.clip(centres.imag[:, None], margin[:, 1], slide[1] - margin[:, 1])
    return x + 1j * y, (extent - slide).clip(0).sum(axis=1)
