"""From keypoint matches to proposals: places where many matches agree on turn, zoom and shift.

The index holds few of the keypoints, so its matches only say where to look. Each group of them is
then tested against all of the keypoints that lie under the query there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from engine.arrays import Array
from engine.geometry import fit_similarity, similarity_matrix, transform_points
from engine.regions.matches import Matches, Probes
from engine.sets.kind import SlideVectors
from engine.sets.opened import OpenSet
from engine.slides.query import Query

_TURN_TOLERANCE = 0.3
_ZOOM_TOLERANCE = 0.3
_STATED_ZOOM_TOLERANCE = np.log(2.2)
_LEAST_COSINE = 0.75
_LEAST_STEP = 0.02
"""Points closer than this share of the query are one point, and tell no turn or zoom."""


@dataclass(frozen=True)
class Proposal:
    """A guess that the query lies on a slide at `matrix`, and the point pairs behind it."""

    position: int
    matrix: Array
    query_points: Array
    slide_points: Array


@dataclass(frozen=True)
class MatchGroup:
    """One match, or several that agree. The first is the one that the others agree with."""

    matches: Matches
    support: float

    @property
    def position(self) -> int:
        """The slide."""
        return int(self.matches.positions[0])

    @property
    def pose(self) -> tuple[complex, complex]:
        """The gain and shift that take the query's points to the slide's."""
        matches = self.matches
        gain = complex(np.average(matches.gains, weights=matches.weights))
        return gain, matches.slide[0] - gain * matches.query[0]

    @property
    def matrix(self) -> Array:
        """The same, from the query's pixels."""
        return similarity_matrix(*self.pose, bool(self.matches.mirrored[0]))


def at_stated_scale(searched: OpenSet, query: Query, matches: Matches) -> Matches:
    """The matches whose zoom agrees with the query's scale, where both scales are known."""
    slide_mpp = np.array([searched.slides[one].mpp or np.nan for one in matches.positions])
    error = np.abs(np.log(np.abs(matches.gains) * slide_mpp / (query.mpp or np.nan)))
    return matches[~(error > _STATED_ZOOM_TOLERANCE)]


def match_groups(query: Query, matches: Matches, most: int) -> list[MatchGroup]:
    """The best supported first."""
    first, second = _agreeing_pairs(matches, max(query.size))
    support = np.bincount(first, matches.weights[second], len(matches.weights)) + matches.weights
    found: list[MatchGroup] = []
    spent = np.zeros(len(support), bool)
    for seed in np.argsort(-support):
        if len(found) == most:
            break
        rows = np.append(seed, second[first == seed])
        if not spent[rows].any():
            found.append(MatchGroup(matches[rows], float(support[seed])))
        spent[rows] = True
    return found


def propose(
    keypoints_of: Callable[[int], SlideVectors],
    query: Query,
    probes: Probes,
    followed: Sequence[MatchGroup],
) -> list[Proposal]:
    """The places that those groups grow into, with the most matches first."""
    grown = [_grown(keypoints_of(group.position), query, probes, group) for group in followed]
    return sorted(grown, key=lambda proposal: -len(proposal.query_points))


def _grown(stored: SlideVectors, query: Query, probes: Probes, group: MatchGroup) -> Proposal:
    matches = group.matches
    rivals = _under(stored.places, query, probes, group)
    if len(rivals):
        rows = np.arange(len(probes)) + len(probes) * matches.mirrored[0]
        cosines = probes.vectors[rows] @ stored.at(rivals).T
        best = cosines.argmax(axis=1)
        alike = cosines[np.arange(len(rows)), best]
        positions = np.full(len(rows), group.position)
        more = probes.matched(rows, positions, stored.places[rivals[best]], alike)
        matches += more[alike >= _LEAST_COSINE]
    (gain, shift), side = group.pose, max(query.size)
    error = np.abs((matches.slide - shift) / gain - matches.query)
    near = error < 0.2 * np.abs(matches.query - matches.query[0]) + 0.03 * side
    near &= np.abs(matches.gains / gain - 1) < 0.5
    near[0] = True
    if np.abs(matches.query[near] - matches.query[0]).max() < _LEAST_STEP * side:
        return Proposal(group.position, group.matrix, *matches[np.arange(1)].points)
    return _fit(matches, np.flatnonzero(near), side)


def _under(places: Array, query: Query, probes: Probes, group: MatchGroup) -> Array:
    """The rows of a slide's keypoints that the query may show, if the group is right."""
    matrix, zoom = group.matrix, abs(group.pose[0])
    half = np.divide(query.size, 2)
    reach = half + 0.1 * max(query.size)
    ((x, _),) = transform_points(matrix, half[None])
    rows = np.flatnonzero(np.abs(places[:, 0] - np.float32(x)) < float(zoom * np.hypot(*reach)))
    rows = rows[places[rows, 2] > zoom * probes.keypoints.places[:, 2].min() / 1.2]
    in_query = transform_points(np.linalg.inv(matrix), places[rows, :2])
    return rows[(np.abs(in_query - half) < reach).all(axis=1)]


def _agreeing_pairs(matches: Matches, query_side: float) -> tuple[Array, Array]:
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
    agree = (error < 0.2 * np.abs(expected)) & (np.abs(step) > _LEAST_STEP * query_side)
    first, second = first[agree], second[agree]
    return np.concatenate([first, second]), np.concatenate([second, first])


def _fit(matches: Matches, rows: Array, query_side: float) -> Proposal:
    """Least squares over some of one slide's matches, then over all that the fit explains."""
    mirrored = bool(matches.mirrored[0])
    source, target = matches.points
    inliers = rows
    for tolerance in (0.06, 0.03):
        matrix = fit_similarity(source[inliers], target[inliers], mirrored)
        gain = complex(matrix[1, 1], -matrix[0, 1])
        error = np.linalg.norm(transform_points(matrix, source) - target, axis=1)
        alike = np.abs(matches.gains - gain) < 0.5 * abs(gain)
        explained = np.flatnonzero(alike & (error < tolerance * query_side * abs(gain)))
        # SIFT repeats a point for each of its orientations; a point votes once.
        explained = explained[np.unique(matches.query[explained], return_index=True)[1]]
        # Points of the query that all match one point of the slide would fit a pose of no size.
        if len(np.unique(matches.slide[explained])) < 2:
            inliers = explained[:1]
            break
        inliers = explained
    else:
        matrix = fit_similarity(source[inliers], target[inliers], mirrored)
    return Proposal(int(matches.positions[0]), matrix, source[inliers], target[inliers])
