"""Pen marks and dark borders on a slide's overview."""

from collections.abc import Iterator

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.slides import masks
from engine.slides.appearance import Appearance

_SMALLEST_MARK = 60
_FRINGE = 10
_MOST_MARKS = 20
_BUSY_DETAIL = 10
_BUSY_SHARE = 0.2
_STAIN_SHARE = 0.3


def ink_mask(seen: Appearance) -> Array:
    """The patches in a pen's colour, unless that colour is this slide's stain.

    Giemsa is as blue as a pen and trichrome as green, but they are full of detail, and they cover
    much of the tissue or are strewn through it.
    """
    busy = masks.opened(masks.closed(masks.above(seen.detail, _BUSY_DETAIL), 2), 3)
    busy_area = cv2.countNonZero(busy)
    ink = np.zeros_like(busy)
    for hue, strong in _pen_colours(seen.balanced):
        if cv2.countNonZero(strong) < _SMALLEST_MARK:
            continue
        labels, areas = _patches(hue & masks.grown(strong, _FRINGE), strong)
        marks = areas >= _SMALLEST_MARK
        busy_hue = cv2.bitwise_and(hue, busy)
        if marks.sum() > _MOST_MARKS or cv2.countNonZero(busy_hue) > _STAIN_SHARE * busy_area:
            labels, areas = _patches(hue, strong)
            busy_areas = np.bincount(labels[busy_hue > 0], minlength=len(areas))
            marks = (areas >= _SMALLEST_MARK) & (busy_areas < _BUSY_SHARE * areas)
        ink |= masks.chosen_parts(labels, marks)
    return masks.grown(ink, 2)


def _patches(mask: Array, counted: Array) -> tuple[Array, Array]:
    """The labels of a mask's parts, and how many `counted` pixels each holds."""
    count, labels = cv2.connectedComponents(mask)
    return labels, np.bincount(labels[counted > 0], minlength=count)


def _pen_colours(pixels: Pixels) -> Iterator[tuple[Array, Array]]:
    """For each pen, the mask of its hue and the mask of that hue at a pen's strength."""
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)

    def within(hues: tuple[int, int], saturation: tuple[int, int], brightest: int) -> Array:
        low, high = (hues[0], saturation[0], 0), (hues[1], saturation[1], brightest)
        return cv2.inRange(hsv, np.array(low), np.array(high))

    green, blue, any_hue = (35, 97), (98, 123), (0, 180)  # OpenCV's hues are half degrees.
    green_over_pink = within(blue, (25, 255), 120)
    yield within(green, (25, 255), 255) | green_over_pink, within(green, (110, 255), 255)
    yield within(blue, (25, 255), 255), within(blue, (160, 255), 255)
    yield (
        within((174, 180), (100, 255), 255) | within((0, 6), (100, 255), 255),
        within((177, 180), (165, 255), 255) | within((0, 4), (165, 255), 255),
    )
    black = within(any_hue, (0, 255), 35) | within(any_hue, (0, 100), 85)
    yield black | within(any_hue, (0, 50), 200), black
