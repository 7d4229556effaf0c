"""Drawing any affine view of one level: exactly placed, anti-aliased, in bounded memory."""

import math

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.geometry import frame_corners, transform_points, translation
from engine.slides import colour
from engine.slides.source import WHITE, Source, Window, blank

# A level at 4.004 serves a read at 4: the next finer one has up to 16 times the pixels.
_STEP_TOLERANCE = 1.03
_CHUNK_SIDE = 2048
_MAX_WINDOW_PIXELS = 4096**2
_MAX_BOX = 64
_MARGIN = 3


def render(source: Source, level: int, matrix: Array, size: tuple[int, int]) -> Pixels:
    """The `size` (width, height) image whose points the 3 x 3 `matrix` takes to `level`."""
    box = int(np.clip(coarsest_step(matrix), 1, _MAX_BOX))
    return _render_boxes(source, level, box, np.diag([1 / box, 1 / box, 1]) @ matrix, size)


def coarsest_step(matrix: Array) -> float:
    """The largest pixels that can be drawn through `matrix` with no loss worth seeing."""
    return float(min(np.hypot(matrix[0, :2], matrix[1, :2]))) * _STEP_TOLERANCE


def _render_boxes(
    source: Source, level: int, box: int, matrix: Array, size: tuple[int, int]
) -> Pixels:
    """Render from a level shrunk by the whole number `box`, to whose pixels `matrix` leads."""
    stored = source.levels[level]
    limit = math.ceil(stored.width / box), math.ceil(stored.height / box)
    corners = transform_points(matrix, frame_corners(size))
    aligned = np.array_equal(matrix[:2, :2], np.eye(2)) and not (corners % 1).any()
    margin = 0 if aligned else _MARGIN
    left, top = np.clip(np.floor(corners.min(axis=0)) - margin, 0, limit).astype(int).tolist()
    right, bottom = np.clip(np.ceil(corners.max(axis=0)) + margin, 0, limit).astype(int).tolist()
    window = Window(left, top, right - left, bottom - top)
    if not window.width or not window.height:
        return blank(*size)
    if window.width * window.height > _MAX_WINDOW_PIXELS and max(size) > 1:
        return _render_halves(source, level, box, matrix, size)
    pixels = colour.to_srgb(_read_boxes(source, level, box, window), source.profile)
    drift_x, drift_y = source.drift(level, left * box, top * box)
    matrix = translation(-left - drift_x / box, -top - drift_y / box) @ matrix
    if np.array_equal(matrix, np.eye(3)) and size == (window.width, window.height):
        return pixels
    return _warp(pixels, matrix, size)


def _render_halves(
    source: Source, level: int, box: int, matrix: Array, size: tuple[int, int]
) -> Pixels:
    width, height = size
    spans = np.hypot(matrix[0, :2], matrix[1, :2]) * size
    if height == 1 or (width > 1 and spans[0] > spans[1]):
        axis, first, start = 1, (width // 2, height), (width // 2, 0)
    else:
        axis, first, start = 0, (width, height // 2), (0, height // 2)
    second = width - start[0], height - start[1]
    halves = [
        _render_boxes(source, level, box, matrix, first),
        _render_boxes(source, level, box, matrix @ translation(*start), second),
    ]
    return np.concatenate(halves, axis)


def _read_boxes(source: Source, level: int, box: int, window: Window) -> Pixels:
    """The means of `box` by `box` squares of a level, read a chunk at a time."""
    if box == 1:
        return source.read(level, window)
    stored = source.levels[level]
    # Chunks as wide as a strip decode that strip once.
    chunk_width = math.ceil(max(_CHUNK_SIDE, stored.tile_width) / box)
    chunk_height = max(_CHUNK_SIDE**2 // (chunk_width * box**2), 1)
    pixels = blank(window.width, window.height)
    held = Window(0, 0, window.width, window.height)
    for _, part in held.split(chunk_width, chunk_height):
        left, top = box * (window.left + part.left), box * (window.top + part.top)
        width, height = box * part.width, box * part.height
        right, bottom = min(left + width, stored.width), min(top + height, stored.height)
        inside = Window(left, top, right - left, bottom - top)
        if source.is_unscanned(level, inside):
            continue
        chunk = source.read(level, inside)
        if (inside.width, inside.height) != (width, height):
            below, beside = height - inside.height, width - inside.width
            chunk = cv2.copyMakeBorder(chunk, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        pixels[part.within(held)] = cv2.resize(
            chunk, (part.width, part.height), interpolation=cv2.INTER_AREA
        )
    return pixels


def _warp(pixels: Pixels, matrix: Array, size: tuple[int, int]) -> Pixels:
    steps = np.hypot(matrix[:2, 0], matrix[:2, 1])
    if steps.max() > 1.2:
        # Interpolation alone would alias; this widens a pixel's footprint to about one step.
        sigma_x, sigma_y = 0.5 * np.sqrt(np.maximum(steps**2 - 1, 0.01))
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigma_x, sigmaY=sigma_y)
    # OpenCV counts from pixel centres. The added rim keeps the white outside from bleeding in.
    rim = cv2.copyMakeBorder(pixels, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    centred = translation(0.5, 0.5) @ matrix @ translation(0.5, 0.5)
    return cv2.warpAffine(
        rim,
        centred[:2],
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=(WHITE, WHITE, WHITE),
    )
