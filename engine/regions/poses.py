"""Laying a query on a spot of similar tissue, at the turn and shift that suit its anchors best."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array, unit_rows
from engine.geometry import Region
from engine.records.regions import Hit
from engine.regions.hits import point_pairs
from engine.sets.kind import EmbeddedQuery
from engine.sets.opened import OpenSet
from engine.slides.query import Query

_ANGLES = np.arange(-180, 180, 30)
_STEPS = np.array([0, -1, 1, -2, 2])
_SHIFTS = (_STEPS[:, None] + 1j * _STEPS).ravel()


@dataclass(frozen=True)
class Spot:
    """A spot that votes point to, on the level of that `downsample`, and their square."""

    position: int
    x: float
    y: float
    downsample: float
    square: tuple[float, float]


def fit_pose(
    searched: OpenSet, query: Query, embedded: EmbeddedQuery, place: Spot, *, settle: bool
) -> Hit:
    """The turn, mirror and, if it may `settle`, shift at which most of the anchors agree."""
    anchors = searched.vectors(place.position)
    zoom = place.downsample / embedded.shrink
    spacing = searched.embedding_set.stride * place.downsample
    upright = (embedded.points - np.divide(query.size, 2)) @ (1, 1j) * zoom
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
    vectors = np.vstack([anchors.at(near), np.zeros_like(embedded.vectors[:1])])
    under = table[squares(landed)]
    similarity = (embedded.vectors @ vectors.T)[np.arange(len(upright)), under]
    agreement = similarity.mean(axis=2)
    shift, pose = np.unravel_index(agreement.argmax(), agreement.shape)

    covered = under[shift, pose] < len(near)
    whole = unit_rows(vectors[under[shift, pose]].sum(axis=0)) @ unit_rows(
        embedded.vectors.sum(axis=0)
    )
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
        embedded.points[agreeing] * query.shrink,
        anchors.places[near[under[shift, pose, agreeing]], :2],
    )
    return Hit(searched.slides[place.position].slide_id, region, float(score), False, matches)
