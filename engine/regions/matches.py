"""A query's keypoints, and their matches among an archive's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from engine.arrays import Array
from engine.sets.keypoint_files import strongest_in_groups
from engine.sets.keypoints import (
    FINEST_SIZE,
    Detected,
    detect_keypoints,
    index_vectors,
    mirror_descriptors,
)
from engine.sets.kind import SlideVectors
from engine.sets.opened import OpenSet
from engine.slides.query import Query

NEIGHBOURS = 6
_BLOCK = 4096


@dataclass(frozen=True)
class Matches:
    """Points are complex, x + iy, with the query's x negated where `mirrored`.

    A gain is the zoom and turn, from the query to the slide, that one match implies.
    """

    positions: Array
    mirrored: Array
    query: Array
    slide: Array
    gains: Array
    weights: Array

    @property
    def points(self) -> tuple[Array, Array]:
        """The query's points and the slide's, as rows of x and y."""
        x = np.where(self.mirrored, -self.query.real, self.query.real)
        return np.column_stack([x, self.query.imag]), np.column_stack(
            [self.slide.real, self.slide.imag]
        )

    def __getitem__(self, rows: Array) -> "Matches":
        return Matches(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Matches") -> "Matches":
        return Matches(*map(np.append, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Probes:
    """A query's keypoints. Their rows go on past the last, through those of its mirror image."""

    keypoints: Detected

    def __len__(self) -> int:
        return len(self.keypoints.places)

    @cached_property
    def vectors(self) -> Array:
        """As the archive's are."""
        plain = self.keypoints.descriptors
        return index_vectors(np.concatenate([plain, mirror_descriptors(plain)]))

    def matched(self, rows: Array, positions: Array, places: Array, weights: Array) -> Matches:
        """The matches of those rows with the keypoints at `places` of those slides."""
        mirrored, places = rows >= len(self), places.astype(np.float64)
        own = self.keypoints.places[rows % len(self)]
        return Matches(
            positions=positions,
            mirrored=mirrored,
            query=complex_points(own, mirrored),
            slide=complex_points(places),
            gains=match_gains(own, places, mirrored),
            weights=weights,
        )

    def among(self, positions: Array, scores: Array, places: Array) -> Matches:
        """The matches with each row's neighbours, which come best first."""
        rows, ranks = np.nonzero(positions >= 0)
        # A match that stands out from its runners-up counts for more: repetitive tissue has none.
        distances = np.sqrt(np.maximum(1 - scores, 1e-6))
        last = np.where(positions >= 0, distances, 0).max(axis=1)
        standing_out = 1 - distances[rows, ranks] / last[rows]
        return self.matched(rows, positions[rows, ranks], places[rows, ranks], 0.1 + standing_out)


def complex_points(places: Array, mirrored: Array | bool = False) -> Array:
    """Keypoints' places as x + iy, with x negated where `mirrored`."""
    return np.where(mirrored, -places[..., 0], places[..., 0]) + 1j * places[..., 1]


def match_gains(own: Array, other: Array, mirrored: Array | bool) -> Array:
    """The zoom and turn that each match of two keypoints implies, as a complex number."""
    turn = other[..., 3] - np.where(mirrored, np.pi - own[..., 3], own[..., 3])
    return other[..., 2] / own[..., 2] * np.exp(1j * turn)


def query_probes(query: Query, side: float, per_octave: int) -> Probes:
    """The query's strongest keypoints in each octave, as seen at `side` pixels square."""
    shrink = query.side / side
    found = detect_keypoints(query.grey, shrink)
    # A keypoint that touches a frame or a drawing describes that, and not the tissue.
    clearance = cv2.distanceTransform(query.usable.astype(np.uint8), cv2.DIST_L1, 3)
    x, y = np.minimum(found.places[:, :2].astype(int), np.subtract(query.size, 1)).T
    found = found[clearance[y, x] > found.places[:, 2]]
    octaves = np.floor(np.log2(found.places[:, 2] / (FINEST_SIZE * shrink)).clip(0))
    return Probes(found[strongest_in_groups(found.strengths, octaves, per_octave)])


def match_in_index(
    searched: OpenSet, probes: Probes, allowed: Array | None, quick: bool
) -> Matches:
    """Matches among the indexed keypoints of the `allowed` slides."""
    found = searched.nearest(probes.vectors, NEIGHBOURS, allowed, quick=quick)
    return probes.among(found.shards, found.scores, found.payload)


def match_all(slides: Mapping[int, SlideVectors], probes: Probes) -> Matches:
    """Matches among all the keypoints of a few slides, which are given by their positions."""
    # Each block offers only its best: several times quicker than sorting, and the first is exact.
    block = min(_BLOCK, sum(len(one.places) for one in slides.values()) // (2 * NEIGHBOURS) + 1)
    offers = [(-1, np.full(2 * len(probes), -np.inf), np.zeros((2 * len(probes), 4)))]
    for position, stored in slides.items():
        vectors = stored.at(None)
        for start in range(0, len(vectors), block):
            cosines = probes.vectors @ vectors[start : start + block].T
            best = cosines.argmax(axis=1)
            offers.append(
                (position, cosines[np.arange(len(best)), best], stored.places[start + best])
            )
    positions, scores, places = map(np.array, zip(*offers, strict=True))
    order, rows = np.argsort(-scores.T, axis=1)[:, :NEIGHBOURS], np.arange(2 * len(probes))[:, None]
    return probes.among(positions[order], scores[order, rows], places[order, rows])
