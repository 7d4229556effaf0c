"""Where in a query the slide's pixels agree with it, and where it shows something else.

A map holds `AGREES`, `DIFFERS`, or 0 where there is nothing to tell by, as on bare glass.
"""

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.records.regions import Box
from engine.slides.masks import channel_range
from engine.slides.query import Query, box_slices, resized

AGREES, DIFFERS = 1, -1

_WINDOW = 5.0
_ALIKE, _UNLIKE = 0.5, 0.3
_QUERY_TEXTURED, _SLIDE_TEXTURED = 0.4, 0.6
"""A picture may have lost the slide's faint detail, so its absence counts for less."""
_NARROWEST = 9
_LEAST_SHARE = 0.02
"""Less than this of a picture is a letter, an arrow or dust."""
_LEAST_COVER = 0.05
_COLOURED, _STAINED_SHARE = 25, 0.06
_GRID = 96


def agreement_map(query: Query, wanted: Array, found: Array, usable: Array) -> Array:
    """Compare the textures of a query and of the slide under it, window by window."""
    weight = usable.astype(np.float32)
    total, shared, own, slide = (
        cv2.GaussianBlur(values * weight, (0, 0), _WINDOW)
        for values in (1, wanted * found, wanted**2, found**2)
    )
    correlation = shared / np.sqrt(own * slide + 1e-6)
    textured = (own >= _QUERY_TEXTURED * total) | (slide >= _SLIDE_TEXTURED * total)
    # On glass, a mark's texture spreads as far as the window does.
    textured = usable & (cv2.erode(textured.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0)
    unlike: Array = (textured & (correlation < _UNLIKE)).astype(np.uint8)
    unlike = cv2.morphologyEx(unlike, cv2.MORPH_OPEN, np.ones((_NARROWEST,) * 2, np.uint8))
    _, patches, stats, _ = cv2.connectedComponentsWithStats(unlike)
    large = stats[:, cv2.CC_STAT_AREA] >= _LEAST_SHARE * usable.sum()
    agreement = np.where(textured & (correlation > _ALIKE), AGREES, 0).astype(np.int8)
    agreement[(unlike > 0) & large[patches]] = DIFFERS
    if usable.mean() < 1 - _LEAST_COVER:
        agreement[_hidden(query, usable)] = DIFFERS
    return agreement


def _hidden(query: Query, usable: Array) -> Array:
    """What was masked out and is no mere frame: a dark-field panel, or a box over the tissue."""
    solid = np.ones((15, 15), np.uint8)
    masked = cv2.morphologyEx((~usable).astype(np.uint8), cv2.MORPH_OPEN, solid)
    hidden = _stained_patches(resized(query.pixels, (usable.shape[1], usable.shape[0])), masked)
    # Toolbars lie round the slide's view, and an eyepiece's dark corners are no rectangles.
    left, top, width, height = cv2.boundingRect(usable.astype(np.uint8))
    view = box_slices((left, top, width, height))
    if width:
        _, patches, stats, _ = cv2.connectedComponentsWithStats(masked[view])
        _, _, widths, heights, areas = stats.T
        covers = (areas >= _LEAST_COVER * width * height) & (areas > 0.85 * widths * heights)
        hidden[view] |= covers[patches]
    return hidden & (masked > 0)


def _stained_patches(pixels: Pixels, mask: Array) -> Array:
    """The large patches of a mask that are strewn with coloured spots."""
    count, patches, stats, _ = cv2.connectedComponentsWithStats(mask)
    darkest, brightest = channel_range(pixels)
    spots = cv2.morphologyEx(brightest, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    stained = (brightest - darkest > _COLOURED) & (spots > _COLOURED)
    areas = stats[:, cv2.CC_STAT_AREA]
    strewn = np.bincount(patches[stained], minlength=count) > _STAINED_SHARE * areas
    return np.asarray(strewn & (areas >= _LEAST_COVER * mask.size))[patches.astype(int)]


def best_box(wanted: Array, barred: Array, size: tuple[int, int]) -> Box:
    """The box of a `size` image that holds most of one mask, and next to none of the other."""
    worth: Array = np.where(barred, -12, np.where(wanted, 1, 0.02)).astype(np.float32)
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
