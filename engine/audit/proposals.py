"""Which other slides may show a slide's tissue, and where: from stored keypoints, with no pixels.

A few of a slide's keypoints are sought in the index, however large it is. Each promising match is
then tested against the keypoints that surround it on both slides.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from engine.arrays import Array
from engine.geometry import fit_similarity, transform_points
from engine.regions.matches import complex_points, match_gains
from engine.sets.keypoint_files import indexed_rows, strongest_in_groups
from engine.sets.keypoints import index_vectors, mirror_descriptors
from engine.sets.opened import OpenSet

_PROBES_AN_OCTAVE = 64
_NEIGHBOURS = 8
_POSE_TOLERANCE = 0.35
"""How far the zoom, as a logarithm, and the turn of two matches of one place may differ."""
_FRUITLESS_SEEDS = 8
_AROUND, _MOST_AROUND = 64, 1024
_SIZE_RANGE = 2.5
_FEWEST_MATCHES = 4

# Each wave of the stored vectors is even or odd, so a mirror only changes signs.
_ANY_DESCRIPTOR = np.random.default_rng(0).uniform(size=(1, 128))
_MIRROR = np.sign(
    index_vectors(_ANY_DESCRIPTOR) * index_vectors(mirror_descriptors(_ANY_DESCRIPTOR))
).astype(np.float32)


@dataclass(frozen=True)
class LikelyOverlap:
    """`matrix` takes the level-0 `points` of one slide to their matches on that at `position`."""

    position: int
    matrix: Array
    points: Array


@dataclass(frozen=True)
class Seeds:
    """Single matches of a slide's keypoints elsewhere, the most promising first."""

    positions: Array
    mirrored: Array
    own: Array
    other: Array


def seeds_of(opened: OpenSet, positions: Sequence[int]) -> list[Seeds]:
    """The seeds of several slides, for which the index is searched at once."""
    probes = [_probes(opened, position) for position in positions]
    vectors = np.concatenate([vectors for _, vectors in probes])
    found = opened.nearest(vectors, _NEIGHBOURS, quick=True)
    ends = np.cumsum([len(vectors) for _, vectors in probes])[:-1]
    parts = (np.split(column, ends) for column in (found.shards, found.scores, found.payload))
    return [
        _ranked(position, places, *neighbours)
        for position, (places, _), *neighbours in zip(positions, probes, *parts, strict=True)
    ]


def proposals(
    opened: OpenSet, position: int, seeds: Seeds, settled: Container[int]
) -> Iterator[LikelyOverlap]:
    """Places on slides that are not `settled`, to which the caller may add as it goes."""
    fruitless = 0
    for other, mirrored, own, place in zip(*vars(seeds).values(), strict=True):
        if fruitless == _FRUITLESS_SEEDS:
            return
        if other not in settled:
            proposal = _grown(opened, position, int(other), bool(mirrored), own, place)
            if proposal:
                yield proposal
            fruitless += other not in settled


def _probes(opened: OpenSet, position: int) -> tuple[Array, Array]:
    """Keypoints of each size from all over the slide: places, and vectors plain, then mirrored."""
    stored = opened.vectors(position)
    lots = np.random.default_rng(0).random(len(stored.places))
    # What this slide gives to the index, a copy of it most likely gives too.
    lots[indexed_rows(opened.store.vectors, opened.shards[position].key)] += 1
    octaves = np.floor(np.log2(stored.places[:, 2]))
    rows = strongest_in_groups(lots, octaves, _PROBES_AN_OCTAVE)
    vectors = stored.at(rows)
    return stored.places[rows], np.concatenate([vectors, vectors * _MIRROR])


def _ranked(position: int, places: Array, shards: Array, scores: Array, payload: Array) -> Seeds:
    rows, ranks = np.nonzero((shards >= 0) & (shards != position))
    positions, mirrored = shards[rows, ranks], rows >= len(places)
    own, other = np.concatenate([places, places])[rows], payload[rows, ranks]
    distances = np.sqrt(np.maximum(1 - scores.clip(-1), 1e-6))
    # A match that stands out from its runners-up counts for more: repetitive tissue has none.
    weights = 0.05 + 1 - distances[rows, ranks] / distances[rows, -1]
    start, end = complex_points(own, mirrored), complex_points(other)
    gains = match_gains(own, other, mirrored)
    turns = gains / np.abs(gains)
    poses = [10 * (2 * positions + mirrored), np.log(np.abs(gains)), turns.real, turns.imag]
    pairs = KDTree(np.column_stack(poses)).query_pairs(_POSE_TOLERANCE, output_type="ndarray")
    first, second = pairs.T
    expected = (start[second] - start[first]) * (gains[first] + gains[second]) / 2
    agree = np.abs(end[second] - end[first] - expected) < 0.15 * np.abs(expected)
    first, second = np.concatenate([pairs[agree], pairs[agree, ::-1]]).T
    support = weights * (weights + np.bincount(first, weights[second], len(weights)))
    order = np.argsort(-support)
    return Seeds(positions[order], mirrored[order], own[order], other[order])


def _grown(
    opened: OpenSet, position: int, other: int, mirrored: bool, start: Array, end: Array
) -> LikelyOverlap | None:
    """The pose on which the keypoints round one match agree, if enough do."""
    ours, theirs = opened.vectors(position), opened.vectors(other)
    gain = match_gains(start, end, mirrored)
    rows, reach = _around(ours.places, start, _AROUND, np.inf)
    rivals, _ = _around(theirs.places, end, _MOST_AROUND, 1.2 * reach * float(abs(gain)))
    cosines = (ours.at(rows) * (_MIRROR if mirrored else 1)) @ theirs.at(rivals).T
    own, matched = ours.places[rows], theirs.places[rivals[cosines.argmax(axis=1)]]
    expected = gain * (complex_points(own, mirrored) - complex_points(start, mirrored))
    error = np.abs(complex_points(matched) - complex_points(end) - expected)
    alike = np.abs(match_gains(own, matched, mirrored) / gain - 1) < 1.5 * _POSE_TOLERANCE
    inliers = alike & (error < 0.25 * np.abs(expected) + matched[:, 2])
    for tolerance in (1.5, 0.75):
        if _count(own[inliers], matched[inliers]) < _FEWEST_MATCHES:
            return None
        matrix = fit_similarity(own[inliers, :2], matched[inliers, :2], mirrored)
        error = np.linalg.norm(transform_points(matrix, own[:, :2]) - matched[:, :2], axis=1)
        inliers = alike & (error < tolerance * matched[:, 2])
    if _count(own[inliers], matched[inliers]) < _FEWEST_MATCHES:
        return None
    points = own[inliers, :2].astype(np.float64)
    return LikelyOverlap(other, fit_similarity(points, matched[inliers, :2], mirrored), points)


def _around(places: Array, centre: Array, most: int, reach: float) -> tuple[Array, float]:
    """The rows of the nearest keypoints of about that one's size, and how far they reach."""
    sizes = places[:, 2] / centre[2]
    rows = np.flatnonzero((sizes > 1 / _SIZE_RANGE) & (sizes < _SIZE_RANGE))
    distances = np.hypot(*(places[rows, :2] - centre[:2]).T)
    nearest = np.argpartition(distances, min(most, len(rows)) - 1)[:most]
    nearest = nearest[distances[nearest] <= reach]
    return np.sort(rows[nearest]), float(distances[nearest].max())


def _count(own: Array, matched: Array) -> int:
    """SIFT repeats a point for each of its orientations, and a point counts once."""
    return min(len(np.unique(complex_points(places))) for places in (own, matched))
