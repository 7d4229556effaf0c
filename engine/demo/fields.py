"""Random shapes from which tissue is drawn. Points are rows of (x, y); sizes are (w, h)."""

import math
from itertools import product

import cv2
import numpy as np
from numpy.random import Generator

from engine.arrays import Array

Size = tuple[int, int]


def noise(rng: Generator, size: Size, scale: float) -> Array:
    """A smooth field with a spread near one, whose features are `scale` pixels across."""
    knots = rng.standard_normal((int(size[1] / scale) + 2, int(size[0] / scale) + 2), np.float32)
    if scale < 16:
        return cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)
    # Cubic interpolation is slow, and wide features need it only for the first steps.
    return cv2.resize(cv2.resize(knots, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC), size)


def blur(field: Array, sigma: float) -> Array:
    """A Gaussian blur as float32, taken at low resolution when it is wide."""
    field = np.asarray(field, np.float32)
    shrink = int(min(sigma / 2, *field.shape[:2]))
    if shrink < 2:
        return cv2.GaussianBlur(field, (0, 0), sigma)
    small = cv2.resize(field, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), size_of(field))


def size_of(field: Array) -> Size:
    """The field's width and height."""
    return field.shape[1], field.shape[0]


def depth_in(mask: Array) -> Array:
    """Each pixel's distance from the nearest one outside the mask."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5)


def sample(field: Array, points: Array) -> Array:
    """The field's values at points, which may lie a little outside it."""
    columns = np.clip(points[:, 0].astype(np.intp), 0, field.shape[1] - 1)
    rows = np.clip(points[:, 1].astype(np.intp), 0, field.shape[0] - 1)
    return field[rows, columns]


def scatter(rng: Generator, chance: Array, spacing: float, jitter: float = 0.4) -> Array:
    """Points about `spacing` apart, each kept with the probability that `chance` gives there."""
    width, height = size_of(chance)
    x, y = np.meshgrid(np.arange(0.0, width, spacing), np.arange(0, height, spacing * 0.87))
    x[::2] += spacing / 2
    points = np.stack([x.ravel(), y.ravel()], axis=1).astype(np.float32)
    points += (rng.random(points.shape, np.float32) - 0.5) * (2 * jitter * spacing)
    return points[rng.random(len(points), np.float32) < sample(chance, points)]


def along_contours(field: Array, points: Array) -> Array:
    """Unit vectors that follow the field's level lines at the points."""
    right, down = np.eye(2, dtype=np.float32) * 2
    slope_x = sample(field, points + right) - sample(field, points - right)
    slope_y = sample(field, points + down) - sample(field, points - down)
    angles = np.arctan2(slope_x, -slope_y)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def trace(field: Array, starts: Array, lengths: Array, turn: Array | float = 0.0) -> Array:
    """Curves, shaped (n, corners, 2), that run at `turn` radians to the field's level lines."""
    steps = 4
    corners = [starts]
    for _ in range(steps):
        x, y = along_contours(field, corners[-1]).T
        angles = np.arctan2(y, x) + turn
        heading = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        corners.append(corners[-1] + heading * (lengths / steps)[:, None])
    return np.stack(corners, axis=1)


def stroke(canvas: Array, curves: Array, value: int, width: int = 1) -> None:
    """Draw smooth curves on a uint8 canvas."""
    fraction_bits = 4
    fixed_point = list((curves * 2**fraction_bits).astype(np.int32))
    cv2.polylines(canvas, fixed_point, False, value, width, cv2.LINE_AA, fraction_bits)


def wobble(rng: Generator, field: Array, scale: float, reach: float) -> Array:
    """Push the field about by some `reach` pixels, in waves `scale` pixels long."""
    width, height = size = size_of(field)
    x = noise(rng, size, scale) * reach + np.arange(width, dtype=np.float32)
    y = noise(rng, size, scale) * reach + np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(field, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def bodies(rng: Generator, size: Size, spines: Array, radius: float, gap: float) -> Array:
    """Grow a body around each curve until it meets its neighbours; give the depth inside them."""
    width, height = size
    free = np.full((height, width), 255, np.uint8)
    cv2.polylines(free, list(spines.astype(np.int32)), False, 0)
    if free.all():
        return np.full(free.shape, -radius, np.float32)
    distance, owner = cv2.distanceTransformWithLabels(free, cv2.DIST_L2, 5)
    interior = np.ones(owner.shape, bool)
    interior[1:] = owner[1:] == owner[:-1]
    interior[:, 1:] &= owner[:, 1:] == owner[:, :-1]
    radii = (radius * rng.uniform(0.7, 1.3, owner.max() + 1)).astype(np.float32)
    return np.minimum(radii[owner] - distance, depth_in(interior) - gap / 2)


def ellipses(size: Size, centres: Array, axes: Array, radii: Array, weights: Array) -> Array:
    """Sum small soft-edged ellipses; `axes` are unit vectors and `radii` are (long, short)."""
    width, height = size
    reach = int(radii.max(initial=0) + 1)
    nearest = np.clip(np.rint(centres), 0, (width - 1, height - 1)).astype(np.intp)
    columns = np.hstack([nearest - centres, axes, radii, weights[:, None]]).T
    shift_x, shift_y, cos, sin, long, short, weight = np.ascontiguousarray(columns, np.float32)
    total = np.zeros((height + 2 * reach, width + 2 * reach), np.float32)
    origins = (nearest[:, 1] + reach) * total.shape[1] + nearest[:, 0] + reach
    for down, right in product(range(-reach, reach + 1), repeat=2):
        if math.hypot(down, right) <= reach + 0.3:
            x, y = shift_x + right, shift_y + down
            extent = np.sqrt(((x * cos + y * sin) / long) ** 2 + ((y * cos - x * sin) / short) ** 2)
            cover = ((1 - extent) * short + 0.5).clip(0, 1)
            np.add.at(total.ravel(), origins + (down * total.shape[1] + right), cover * weight)
    return total[reach:-reach, reach:-reach]
