"""Where in a query the slide's pixels agree with it, and where it shows something else.

A map holds `AGREES`, `DIFFERS`, or 0 where there is nothing to tell by, as on bare glass.
"""

import cv2
import numpy as np

from engine.arrays import Array
from engine.regions.query import Box

AGREES, DIFFERS = 1, -1

_WINDOW = 5.0
_ALIKE, _UNLIKE = 0.5, 0.3
_QUERY_TEXTURED, _SLIDE_TEXTURED = 0.4, 0.6
"""A picture may have lost the slide's faint detail, so its absence counts for less."""
_NARROWEST = 9
_LEAST_SHARE = 0.02
"""Less than this of a picture is a letter, an arrow or dust."""
_GRID = 96


def agreement_map(wanted: Array, found: Array, usable: Array) -> Array:
    """Compare the textures of a query and of the slide under it, window by window."""
    weight = usable.astype(np.float32)
    total, shared, query, slide = (
        cv2.GaussianBlur(values * weight, (0, 0), _WINDOW)
        for values in (1, wanted * found, wanted**2, found**2)
    )
    correlation = shared / np.sqrt(query * slide + 1e-6)
    textured = (query >= _QUERY_TEXTURED * total) | (slide >= _SLIDE_TEXTURED * total)
    # On glass, a mark's texture spreads as far as the window does.
    textured = usable & (cv2.erode(textured.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0)
    unlike = (textured & (correlation < _UNLIKE)).astype(np.uint8)
    unlike = cv2.morphologyEx(unlike, cv2.MORPH_OPEN, np.ones((_NARROWEST,) * 2, np.uint8))
    _, patches, stats, _ = cv2.connectedComponentsWithStats(unlike)
    large = stats[:, cv2.CC_STAT_AREA] >= _LEAST_SHARE * usable.sum()
    agreement = np.where(textured & (correlation > _ALIKE), AGREES, 0).astype(np.int8)
    agreement[(unlike > 0) & large[patches]] = DIFFERS
    return agreement


def best_box(wanted: Array, barred: Array, size: tuple[int, int]) -> Box:
    """The box of a `size` image that holds most of one mask, and next to none of the other."""
    worth = np.where(barred, -12, np.where(wanted, 1, 0.02)).astype(np.float32)
    columns, rows = min(_GRID, worth.shape[1]), min(_GRID, worth.shape[0])
    worth = cv2.resize(worth, (columns, rows), interpolation=cv2.INTER_AREA)
    sums = cv2.integral(worth)
    # For every top and bottom, the best left and right are a running sum's lowest dip and its peak.
    bands = sums[None] - sums[:, None]
    gains = bands - np.minimum.accumulate(bands, axis=2)
    gains[np.tril_indices(rows + 1)] = 0
    top, bottom, right = np.unravel_index(gains.argmax(), gains.shape)
    left = bands[top, bottom, : right + 1].argmin()
    x, x_end = (round(int(edge) * size[0] / columns) for edge in (left, right))
    y, y_end = (round(int(edge) * size[1] / rows) for edge in (top, bottom))
    return x, y, x_end - x, y_end - y
