"""Rotated rectangles in a slide's level-0 pixels: origin top left, y down.

Coordinates are continuous: pixel (0, 0) covers the square from (0, 0) to (1, 1).
"""

import math
from dataclasses import dataclass

import numpy as np
from shapely import Polygon

from engine.arrays import Array


@dataclass(frozen=True)
class Region:
    """Where an image lies on a slide.

    The image is flipped left to right if `mirrored`, stretched to `width` by `height`, turned
    clockwise by `angle` degrees, and centred on `x`, `y`.
    """

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0
    mirrored: bool = False

    @property
    def corners(self) -> tuple[tuple[float, float], ...]:
        """Where the image's top-left, top-right, bottom-right and bottom-left corners land."""
        landed = transform_points(placement(self, (1, 1)), frame_corners((1, 1)))
        return tuple((float(x), float(y)) for x, y in landed)


def has_area(region: Region) -> bool:
    """Whether a region is a rectangle at all. A fit to points that coincide gives none."""
    numbers = region.x, region.y, region.angle, region.width * region.height
    return all(map(math.isfinite, numbers)) and region.width > 0 and numbers[-1] > 0


def whole_region(width: float, height: float) -> Region:
    """All of a slide or image of that size."""
    return Region(width / 2, height / 2, width, height)


def frame_corners(size: tuple[float, float]) -> Array:
    """The corners of a `size` (width, height) image, clockwise from the top left."""
    width, height = size
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], dtype=np.float64)


def placement(region: Region, size: tuple[float, float]) -> Array:
    """The 3 x 3 matrix that takes points of a `size` (width, height) image to the slide."""
    turn = math.radians(region.angle)
    rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    flip = -1 if region.mirrored else 1
    matrix = np.eye(3)
    matrix[:2, :2] = rotation * [flip * region.width / size[0], region.height / size[1]]
    matrix[:2, 2] = [region.x, region.y] - matrix[:2, :2] @ np.divide(size, 2)
    return matrix


def translation(x: float, y: float) -> Array:
    """The 3 x 3 matrix of a shift."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def transform_points(matrix: Array, points: Array) -> Array:
    """Apply a 3 x 3 matrix, perspective included, to points shaped (n, 2)."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(moved[:, :2] / moved[:, 2:])


def fit_similarity(source: Array, target: Array, mirrored: bool) -> Array:
    """The turn, zoom and shift that best takes `source` points to `target`, as a 3 x 3 matrix."""
    flip = -1 if mirrored else 1
    start = flip * source[:, 0].astype(np.float64) + 1j * source[:, 1]
    end = target[:, 0].astype(np.float64) + 1j * target[:, 1]
    spread = start - start.mean()
    gain = np.vdot(spread, end - end.mean()) / max(np.vdot(spread, spread).real, 1e-12)
    return similarity_matrix(gain, end.mean() - gain * start.mean(), mirrored)


def similarity_matrix(gain: complex, shift: complex, mirrored: bool) -> Array:
    """The matrix of z -> gain * z + shift, where z is x + iy, or -x + iy if `mirrored`."""
    flip = -1 if mirrored else 1
    return np.array(
        [
            [flip * gain.real, -gain.imag, shift.real],
            [flip * gain.imag, gain.real, shift.imag],
            [0, 0, 1],
        ]
    )


def nearest_region(matrix: Array, size: tuple[float, float]) -> Region:
    """The rectangle, of the image's own shape, closest to where `matrix` puts a `size` image."""
    frame = frame_corners(size)
    landed = transform_points(matrix, frame)
    along, down = landed[1] - landed[0], landed[3] - landed[0]
    mirrored = bool(along[0] * down[1] - along[1] * down[0] < 0)
    fitted = fit_similarity(frame, landed, mirrored)
    zoom = math.hypot(fitted[0, 1], fitted[1, 1])
    angle = math.degrees(math.atan2(-fitted[0, 1], fitted[1, 1]))
    x, y = landed.mean(axis=0)
    return Region(float(x), float(y), size[0] * zoom, size[1] * zoom, angle, mirrored)


def shared_area(first: Region, second: Region) -> float:
    """The area that two regions have in common."""
    if not (has_area(first) and has_area(second)):
        return 0.0
    return float(Polygon(first.corners).intersection(Polygon(second.corners)).area)


def iou(first: Region, second: Region) -> float:
    """Intersection over union of two regions on one slide."""
    shared = shared_area(first, second)
    return shared and shared / (first.width * first.height + second.width * second.height - shared)
