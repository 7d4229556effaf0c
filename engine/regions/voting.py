"""From keypoint matches to proposals: places where many matches agree on turn, zoom and shift."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from engine.arrays import Array
from engine.geometry import fit_similarity, transform_points
from engine.sets.keypoints import (
    FINEST_SIZE,
    Detected,
    detect_keypoints,
    index_vectors,
    mirror_descriptors,
    strongest_in_groups,
)
from engine.sets.opened import OpenSet
from engine.slides.query import Query

_NEIGHBOURS = 6
_TURN_TOLERANCE = 0.3
_ZOOM_TOLERANCE = 0.3
_STATED_ZOOM_TOLERANCE = np.log(2.2)
_SEEDS = 40
_LEAST_SUPPORT = 0.5
"""Chance gives most queries places below this. Of those, only the best is worth a check."""


@dataclass(frozen=True)
class Proposal:
    """A guess that the query lies on a slide at `matrix`, and the point pairs behind it."""

    position: int
    matrix: Array
    query_points: Array
    slide_points: Array


@dataclass(frozen=True)
class _Matches:
    """Points are complex, x + iy, with the query's x negated where `mirrored`."""

    positions: Array
    mirrored: Array
    query: Array
    slide: Array
    gains: Array
    weights: Array

    def __getitem__(self, rows: Array) -> "_Matches":
        return _Matches(*(column[rows] for column in vars(self).values()))


def query_keypoints(query: Query, side: float, per_octave: int) -> Detected:
    """The query's strongest keypoints in each octave, as seen at `side` pixels square."""
    shrink = query.side / side
    found = detect_keypoints(query.grey, shrink)
    # A keypoint that touches a frame or a drawing describes that, and not the tissue.
    clearance = cv2.distanceTransform(query.usable.astype(np.uint8), cv2.DIST_L1, 3)
    x, y = np.minimum(found.places[:, :2].astype(int), np.subtract(query.size, 1)).T
    found = found[clearance[y, x] > found.places[:, 2]]
    octaves = np.floor(np.log2(found.places[:, 2] / (FINEST_SIZE * shrink)).clip(0))
    return found[strongest_in_groups(found.strengths, octaves, per_octave)]


def propose(
    searched: OpenSet, query: Query, keypoints: Detected, allowed: Array | None, quick: bool
) -> list[Proposal]:
    """Places that at least two keypoints agree on, best supported first."""
    if len(keypoints.places) < 2:
        return []
    matches = _match(searched, keypoints, allowed, quick)
    # A stated scale narrows the quick look alone, since people mistake 20x for 20 µm/px.
    if quick and query.mpp is not None:
        slide_mpp = np.array([searched.slides[p].mpp or np.nan for p in matches.positions])
        error = np.abs(np.log(np.abs(matches.gains) * slide_mpp / query.mpp))
        matches = matches[~(error > _STATED_ZOOM_TOLERANCE)]
    first, second = _agreeing_pairs(matches, max(query.size))
    support = np.bincount(first, matches.weights[second], len(matches.weights)) + matches.weights
    support[np.bincount(first, minlength=len(support)) == 0] = 0

    ranked, spent = [], np.zeros(len(support), bool)
    for seed in np.argsort(-support)[: np.count_nonzero(support)]:
        if spent[seed]:
            continue
        group = np.append(second[first == seed], seed)
        proposal, inliers = _fit(matches, group, max(query.size))
        spent[group] = spent[inliers] = True
        ranked.append((matches.weights[inliers].sum(), proposal))
        if len(ranked) == _SEEDS:
            break
    ranked.sort(key=lambda pair: -pair[0])
    ranked = [pair for pair in ranked if len(pair[1].query_points) >= 2]
    return [
        proposal
        for rank, (weight, proposal) in enumerate(ranked)
        if not rank or weight >= _LEAST_SUPPORT
    ]


def _match(searched: OpenSet, keypoints: Detected, allowed: Array | None, quick: bool) -> _Matches:
    descriptors = np.concatenate([keypoints.descriptors, mirror_descriptors(keypoints.descriptors)])
    found = searched.nearest(index_vectors(descriptors), _NEIGHBOURS, allowed, quick=quick)
    rows, ranks = np.nonzero(found.shards >= 0)
    mirrored = rows >= len(keypoints.places)
    x, y, size, angle = keypoints.places[rows % len(keypoints.places)].T
    places = found.payload[rows, ranks].astype(np.float64)
    turn = places[:, 3] - np.where(mirrored, np.pi - angle, angle)
    # A match that stands out from its runners-up counts for more: repetitive tissue has none.
    distances = np.sqrt(np.maximum(1 - found.scores.clip(-1), 1e-6))
    standing_out = 1 - distances[rows, ranks] / distances[rows, -1]
    return _Matches(
        positions=found.shards[rows, ranks],
        mirrored=mirrored,
        query=np.where(mirrored, -x, x) + 1j * y,
        slide=places[:, 0] + 1j * places[:, 1],
        gains=places[:, 2] / size * np.exp(1j * turn),
        weights=0.1 + standing_out,
    )


def _agreeing_pairs(matches: _Matches, query_side: float) -> tuple[Array, Array]:
    """Pairs of matches, in both orders, whose own turn and zoom explain the step between them."""
    directions = matches.gains / np.abs(matches.gains)
    poses = np.column_stack(
        [
            10 * (2 * matches.positions + matches.mirrored),
            np.log(np.abs(matches.gains)) / _ZOOM_TOLERANCE,
            directions.real / _TURN_TOLERANCE,
            directions.imag / _TURN_TOLERANCE,
        ]
    )
    first, second = KDTree(poses).query_pairs(1.3, output_type="ndarray").T
    step = matches.query[second] - matches.query[first]
    expected = step * (matches.gains[first] + matches.gains[second]) / 2
    error = np.abs(matches.slide[second] - matches.slide[first] - expected)
    agree = (error < 0.2 * np.abs(expected)) & (np.abs(step) > 0.02 * query_side)
    first, second = first[agree], second[agree]
    return np.concatenate([first, second]), np.concatenate([second, first])


def _fit(matches: _Matches, group: Array, query_side: float) -> tuple[Proposal, Array]:
    """Least squares over a group, then over every match that the fit explains."""
    position, mirrored = matches.positions[group[0]], bool(matches.mirrored[group[0]])
    rows = np.flatnonzero((matches.positions == position) & (matches.mirrored == mirrored))
    source = np.column_stack([matches.query.real * (-1 if mirrored else 1), matches.query.imag])
    target = np.column_stack([matches.slide.real, matches.slide.imag])
    inliers = group
    for tolerance in (0.06, 0.03):
        matrix = fit_similarity(source[inliers], target[inliers], mirrored)
        gain = complex(matrix[1, 1], -matrix[0, 1])
        error = np.linalg.norm(transform_points(matrix, source[rows]) - target[rows], axis=1)
        alike = np.abs(matches.gains[rows] - gain) < 0.5 * abs(gain)
        explained = rows[alike & (error < tolerance * query_side * abs(gain))]
        # SIFT repeats a point for each of its orientations; a point votes once.
        explained = explained[np.unique(matches.query[explained], return_index=True)[1]]
        # Points of the query that all match one point of the slide would fit a pose of no size.
        if len(np.unique(matches.slide[explained])) < 2:
            inliers = explained[:1]
            break
        inliers = explained
    else:
        matrix = fit_similarity(source[inliers], target[inliers], mirrored)
    return Proposal(int(position), matrix, source[inliers], target[inliers]), inliers
