"""Laying a query on a candidate, at the turn and shift that suit its anchors best."""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.geometry import Region
from engine.records.regions import Hit
from engine.regions.candidates import Candidate
from engine.regions.hits import point_pairs
from engine.regions.scaling import SizedQuery
from engine.sets.kind import EmbeddedQuery, SlideVectors
from engine.sets.opened import OpenSet

_ANGLES = np.array(sorted(range(-180, 180, 30), key=abs))  # Of equal poses, the least turned.
_SPECK = 6
_STEPS = np.array([0, -1, 1, -2, 2])
_SHIFTS = (_STEPS[:, None] + 1j * _STEPS).ravel()


def fit_pose(
    searched: OpenSet,
    anchors: SlideVectors,
    query: SizedQuery,
    embedded: EmbeddedQuery,
    place: Candidate,
    *,
    settle: bool,
) -> tuple[Hit, Array]:
    """The turn, mirror and, if it may `settle`, shift at which most of the anchors agree.

    With the hit, as yet unscored, comes its `Appearance.direction`: shorter for more glass.
    """
    slide = searched.slides[place.position]
    zoom = place.downsample / embedded.shrink
    spacing = searched.embedding_set.stride * place.downsample
    upright = (embedded.points - np.divide(query.size, 2)) @ (1, 1j) * zoom
    angles = _ANGLES[_ANGLES % 90 == 0] if searched.kind.one_level else _ANGLES
    turns = np.exp(1j * np.radians(angles))[:, None]
    turned = np.concatenate([turns * upright, turns * -upright.conj()])
    middle, shifts = complex(place.x, place.y), (_SHIFTS if settle else _SHIFTS[:1])[:, None]
    stored = anchors.places[:, 0] + 1j * anchors.places[:, 1]
    distance = np.where(anchors.places[:, 2] == place.downsample, np.abs(stored - middle), np.inf)
    origin = stored[distance.argmin()]
    step = max(spacing / 2, 0.12 * min(query.size) * zoom)
    centres = middle + step * shifts
    if searched.kind.one_level:
        # A patch shows just its own square, so the query is laid patch on patch.
        pivots = turned[:, np.abs(upright).argmin()]
        centres = origin - pivots + spacing * np.round(step / spacing * shifts)
    size = np.multiply(query.size, zoom)
    centres, overhang = _within(centres, angles, size, (slide.width, slide.height))
    landed = centres[:, :, None] + turned

    # A small table from grid squares to the anchors near the place; the last row stands for glass.
    reach = np.abs(landed - middle).max() + spacing
    near = np.flatnonzero(distance <= max(reach, distance.min()))
    half = int((reach + distance.min()) / spacing) + 2

    def squares(points: Array) -> tuple[Array, Array]:
        grid = (points - origin) / spacing + complex(half + 0.5, half + 0.5)
        return grid.imag.astype(int), grid.real.astype(int)

    table = np.full((2 * half + 1, 2 * half + 1), len(near))
    table[squares(stored[near])] = np.arange(len(near))
    vectors = np.vstack([anchors.at(near), np.zeros_like(embedded.vectors[:1])])
    under = table[squares(landed)]
    similarity = (embedded.vectors @ vectors.T)[np.arange(len(upright)), under]
    agreement = similarity.mean(axis=2)
    shift, pose = np.unravel_index(
        (agreement - 2 * (overhang > overhang.min() + 1)).argmax(), agreement.shape
    )

    covered = under[shift, pose] < len(near)
    direction = unit_rows(vectors[under[shift, pose]].sum(axis=0)) * np.sqrt(covered.mean())
    if (distance < 3 * spacing).sum() <= _SPECK and np.isfinite(distance).sum() > 20 * _SPECK:
        direction *= 0  # A speck beside so much tissue is dust, ink or a drop of stain.
    region = Region(
        float(centres[shift, pose].real),
        float(centres[shift, pose].imag),
        query.size[0] * zoom,
        query.size[1] * zoom,
        float(angles[pose % len(angles)]),
        bool(pose >= len(angles)),
    )
    agreeing = covered & (similarity[shift, pose] >= agreement[shift, pose])
    matches = point_pairs(
        embedded.points[agreeing] * query.shrink,
        anchors.places[near[under[shift, pose, agreeing]], :2],
    )
    return Hit(slide.slide_id, region, 0.0, False, matches), direction


def _within(
    centres: Array, angles: Array, size: Array, slide: tuple[int, int]
) -> tuple[Array, Array]:
    """For each pose, centres that keep the outline on the slide, and how much still juts out."""
    turn = np.radians(np.tile(angles, 2))
    along, across = np.abs(np.cos(turn)), np.abs(np.sin(turn))
    extent = np.column_stack([along, across]) @ [size, size[::-1]]
    margin = np.minimum(extent, slide) / 2
    x = np.clip(centres.real, margin[:, 0], slide[0] - margin[:, 0])
    y = np.clip(centres.imag, margin[:, 1], slide[1] - margin[:, 1])
    return x + 1j * y, (extent - slide).clip(0).sum(axis=1)
