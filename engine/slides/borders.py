"""What surrounds the slide in a query: a viewer's bars and panels, or an eyepiece's dark rim."""

import cv2
import numpy as np

from engine.arrays import Array
from engine.slides import masks

_FLAT, _STEP = 2, 6
"""Differences between neighbouring pixels, in grey levels."""
_RINGING = 9
"""How many rows beside an edge JPEG may roughen."""
_DEEPEST_BAR = 0.45
_COLOURED = 25


def viewport(darkest: Array, brightest: Array) -> tuple[slice, slice]:
    """The rows and columns left when bars are peeled from the sides, given the channels' range."""
    height, width = darkest.shape
    colour = masks.above(brightest - darkest, _COLOURED)
    rough = masks.above(cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((3, 3))), _FLAT)
    stained = cv2.bitwise_and(colour, rough)
    darkest_turned, stained_turned = cv2.transpose(darkest), cv2.transpose(stained)
    top, bottom, left, right = 0, height, 0, width
    # A side panel hides a toolbar's edge, and the reverse, so peel until nothing comes off.
    while True:
        before = top, bottom, left, right
        top, bottom = _peel(darkest[:, left:right], stained[:, left:right], top, bottom)
        rows = slice(top, bottom)
        left, right = _peel(darkest_turned[:, rows], stained_turned[:, rows], left, right)
        if (top, bottom, left, right) == before:
            return slice(top, bottom), slice(left, right)


def lit_field(brightest: Array) -> Array:
    """The mask of the convex, lit part of an image that has dark corners; else all of it."""
    field = np.full_like(brightest, 255)
    limit = min(0.35 * np.percentile(brightest[::8, ::8], 95), 70)
    if (brightest[[0, 0, -1, -1], [0, -1, 0, -1]] < limit).sum() < 2:
        return field
    lit = masks.opened(masks.above(cv2.blur(brightest, (3, 3)), limit), 2)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return field
    largest = max(map(cv2.contourArea, outlines))
    large = [outline for outline in outlines if cv2.contourArea(outline) >= largest / 20]
    field = cv2.fillConvexPoly(np.zeros_like(field), cv2.convexHull(np.vstack(large)), 255)
    return masks.shrunk(field, max(min(field.shape) // 100, 2))


def _peel(shade: Array, stained: Array, start: int, end: int) -> tuple[int, int]:
    """The rows from `start` to `end`, without a bar at either end."""
    shade, stained = shade[start:end], stained[start:end]
    if min(shade.shape) < 32:
        return start, end
    flat = 1 - _row_shares(masks.above(cv2.absdiff(shade[:, 3:], shade[:, :-3]), _FLAT))
    if max(flat[:4].max(), flat[-4:].max()) < 0.5:
        return start, end
    step = _row_shares(masks.above(cv2.absdiff(shade[2:], shade[:-2]), _STEP))
    brightness = _row_shares(shade)
    jump = np.abs(brightness[2:] - brightness[:-2]) * (step > 0.45)
    profiles = flat, jump, _row_shares(stained)
    return start + _bar_depth(*profiles), end - _bar_depth(*(each[::-1] for each in profiles))


def _bar_depth(flat: Array, jump: Array, tissue: Array) -> int:
    """Rows up to the last straight edge that has only a bar, flat but for its text, before it."""
    rows = np.arange(int(len(flat) * _DEEPEST_BAR))
    flat_before = np.cumsum(flat)[rows] / (rows + 1)
    tissue_before = np.cumsum(tissue)[rows]
    tissue_after = (tissue.sum() - tissue_before) / (len(flat) - rows - 1)
    tissue_before /= rows + 1
    is_bar = (flat[rows] > 0.9) & (flat_before > 0.65)
    is_bar &= tissue_before <= np.minimum(0.3 * tissue_after, 0.12)
    near_bar = np.convolve(is_bar, np.ones(_RINGING))[rows] > 0
    edges = rows[near_bar & (jump[rows] > 0)]
    if not edges.size:
        return 0
    last_edges = edges[edges > edges[-1] - _RINGING]
    return int(last_edges[np.argmax(jump[last_edges])]) + 2


def _row_shares(mask: Array) -> Array:
    return cv2.reduce(mask, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() / (255 * mask.shape[1])
