"""Keypoints: SIFT at every level, to propose where the very same tissue lies. No encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from engine.arrays import Array, unit_rows
from engine.progress import OnProgress
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.encoding import Encoded, Encoding, Section, TilePixels
from engine.sets.kind import Kind
from engine.sets.scales import levels_of
from engine.sets.settings import scale_suffix
from engine.store.folder import Store

FINEST_SIZE = 3.6
"""The diameter, in pixels, at which the first octave of keypoints begins."""

_DIMENSIONS = 64
_INT8_SCALE = 200
_SQUARE, _KEYPOINTS_A_SQUARE = 32, 4


class Keypoints(Kind):
    """Locates for any number of other sets. A keypoint's place is its x, y, diameter and angle."""

    method = "keypoints"
    roles = ("locate",)
    arrays = ("frames", "keypoints")

    def encoder(
        self, store: Store, chosen: EmbeddingSet, slide: SlideRecord
    ) -> Callable[[Section], Encoding]:
        return partial(_KeypointEncoding, chosen)


def keypoint_set(finest_mpp: float) -> EmbeddingSet:
    """The set of keypoints from that scale down."""
    name = Keypoints.method + scale_suffix(finest_mpp)
    return EmbeddingSet(name, Keypoints.method, "sift", mpp=finest_mpp)


class _KeypointEncoding(Encoding):
    def __init__(self, chosen: EmbeddingSet, section: Section) -> None:
        self.levels = levels_of(section.record, chosen.mpp)
        self._found: list[tuple[Array, Array]] = []

    def read(self, tile: TilePixels) -> Callable[[], None]:
        found = detect_keypoints(cv2.cvtColor(tile.pixels, cv2.COLOR_RGB2GRAY), 1)
        cells = np.floor((found.places[:, :2] - tile.margin) / tile.cell).astype(int)
        wanted = np.all((cells >= 0) & (cells < tile.on_tissue.shape[::-1]), axis=1)
        wanted[wanted] = tile.on_tissue[cells[wanted, 1], cells[wanted, 0]]
        if tile.downsample != self.levels[-1]:
            # Larger keypoints belong to the next level, which sees all that surrounds them.
            wanted &= found.places[:, 2] < 2 * FINEST_SIZE
        found = found[wanted]
        places = found.places + np.append(tile.corner - tile.margin, (0, 0))
        squares = places[:, :2] // _SQUARE @ (1, 1 << 24)
        kept = strongest_in_groups(found.strengths, squares, _KEYPOINTS_A_SQUARE)
        places = (places[kept] * (*[tile.downsample] * 3, 1)).astype(np.float32)
        return partial(self._found.append, (stored_vectors(found.descriptors[kept]), places))

    def finish(self, on_progress: OnProgress) -> Encoded:
        vectors, places = map(np.concatenate, zip(*self._found, strict=True))
        return Encoded({"keypoints": vectors, "frames": places}, len(places))


@dataclass(frozen=True)
class Detected:
    """`places` holds x, y, diameter and angle in radians; `descriptors` are SIFT's 128 values."""

    places: Array
    strengths: Array
    descriptors: Array

    def __getitem__(self, rows: Array) -> "Detected":
        return Detected(self.places[rows], self.strengths[rows], self.descriptors[rows])


def detect_keypoints(grey: Array, shrink: float) -> Detected:
    """Keypoints of a grey image that are at least `shrink` times `FINEST_SIZE` across."""
    # OpenCV doubles its input first, so it is given half of the resolution wanted.
    height, width = grey.shape
    size = (max(8, round(width / shrink / 2)), max(8, round(height / shrink / 2)))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(contrastThreshold=0.015, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(small, None)
    if not found:
        return Detected(np.empty((0, 4)), np.empty(0), np.empty((0, 128), np.float32))
    values = np.array([(*point.pt, point.size, point.angle, point.response) for point in found])
    zoom = np.divide((width, height), size)
    places = np.column_stack(
        [(values[:, :2] + 0.5) * zoom, values[:, 2] * zoom.mean(), np.radians(values[:, 3])]
    )
    return Detected(places, values[:, 4], np.asarray(descriptors))


def strongest_in_groups(strengths: Array, groups: Array, most: int) -> Array:
    """The rows of the `most` strongest members of each group."""
    order = np.lexsort((-strengths, groups))
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[rank < most]


def index_vectors(descriptors: Array) -> Array:
    """Descriptors as unit vectors of 64 values: the low frequencies of RootSIFT."""
    return unit_rows(unit_rows(np.sqrt(descriptors)) @ _BASIS)


def stored_vectors(descriptors: Array) -> Array:
    """`index_vectors` in one byte a value. Scaling rows to length one restores them."""
    return np.clip(np.rint(index_vectors(descriptors) * _INT8_SCALE), -127, 127).astype(np.int8)


def mirror_descriptors(descriptors: Array) -> Array:
    """The descriptors that the mirrored image would have, with no second detection."""
    bins = descriptors.reshape(-1, 4, 4, 8)
    return np.roll(bins[:, ::-1, :, ::-1], 1, axis=3).reshape(-1, 128)


def _low_frequency_basis() -> Array:
    # A fixed basis needs no training, so keypoints are never projected again as an archive grows.
    places, bins = np.arange(4), np.arange(8)
    cosines = [np.cos(np.pi * (places + 0.5) * rate / 4) for rate in range(4)]
    circles = [(0, np.ones(8))] + [
        (rate, wave(2 * np.pi * bins * rate / 8)) for rate in (1, 2, 3) for wave in (np.cos, np.sin)
    ]
    waves = [
        (down**2 + across**2 + 1.1 * rate**2, np.einsum("i,j,k", cosines[down], cosines[across], c))
        for down in range(4)
        for across in range(4)
        for rate, c in circles
    ]
    waves.sort(key=lambda wave: wave[0])
    # The first wave is the constant, which all descriptors share.
    return unit_rows(np.array([wave.ravel() for _, wave in waves[1 : _DIMENSIONS + 1]])).T


_BASIS = _low_frequency_basis()
