"""SIFT keypoints, which propose where the very same tissue lies."""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, unit_rows

FINEST_SIZE = 3.6
"""The diameter, in pixels, at which the first octave of keypoints begins."""

_DIMENSIONS = 64
_INT8_SCALE = 200


@dataclass(frozen=True)
class Keypoints:
    """`frames` holds x, y, diameter and angle in radians; `descriptors` are SIFT's 128 values."""

    frames: Array
    strengths: Array
    descriptors: Array

    def __getitem__(self, rows: Array) -> "Keypoints":
        return Keypoints(self.frames[rows], self.strengths[rows], self.descriptors[rows])


def detect_keypoints(grey: Array, shrink: float) -> Keypoints:
    """Keypoints of a grey image that are at least `shrink` times `FINEST_SIZE` across."""
    # OpenCV doubles its input first, so it is given half of the resolution wanted.
    height, width = grey.shape
    size = (max(8, round(width / shrink / 2)), max(8, round(height / shrink / 2)))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(contrastThreshold=0.015, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(small, None)
    if not found:
        return Keypoints(np.empty((0, 4)), np.empty(0), np.empty((0, 128), np.float32))
    values = np.array([(*point.pt, point.size, point.angle, point.response) for point in found])
    zoom = np.divide((width, height), size)
    frames = np.column_stack(
        [(values[:, :2] + 0.5) * zoom, values[:, 2] * zoom.mean(), np.radians(values[:, 3])]
    )
    return Keypoints(frames, values[:, 4], np.asarray(descriptors))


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
