"""The straight lines at which one panel of a figure ends, with a gutter or without.

A seam only says where to look. Whether a picture is a figure is for the slides' pixels to tell.
"""

import itertools

import cv2
import numpy as np
from scipy.ndimage import median_filter

from engine.arrays import Array, Pixels
from engine.records.regions import Box
from engine.slides.query import box_slices

SMALLEST_PANEL = 56

_STRETCHES = 6
_NOISE = 2.0
"""In grey levels: steps this small are those of bare glass."""
_ABRUPT, _ABRUPT_THROUGHOUT = 1.45, 1.15
_NEARBY = 16
_BLEED = 1


def cut_at_seams(pixels: Pixels, box: Box) -> list[Box]:
    """The box in pieces that no seam crosses, without gutters and margins."""
    if min(box[2:]) < SMALLEST_PANEL:
        return []
    for axis in (0, 1):
        image = pixels[box_slices(box)]
        if seams := _seams(cv2.transpose(image) if axis else image):
            spans = itertools.pairwise([-_BLEED, *seams, box[2 + axis] + _BLEED])
            strips = (_strip(box, axis, start + _BLEED, end - _BLEED) for start, end in spans)
            return [panel for strip in strips for panel in cut_at_seams(pixels, strip)]
    return [box]


def snapped(pixels: Pixels, box: Box, reach: int) -> Box:
    """The box with each inner side moved to a seam within `reach`, or else a little inwards."""
    for axis in (0, 1):
        length = pixels.shape[1 - axis]
        band = pixels[box_slices(_strip(box, axis, -box[axis], length - box[axis]))]
        if min(band.shape[:2]) < _STRETCHES:
            return box
        abruptness, _ = _abruptness(cv2.transpose(band) if axis else band)
        seams = np.flatnonzero(np.median(abruptness, axis=0) > _ABRUPT) + 1
        start, end = box[axis], box[axis] + box[2 + axis]
        if start > 0:
            near = seams[np.abs(seams - start) <= reach]
            start = int(near.max()) + _BLEED if near.size else start + reach // 3
        if end < length:
            near = seams[np.abs(seams - end) <= reach]
            end = int(near.min()) - _BLEED if near.size else end - reach // 3
        box = _strip(box, axis, start - box[axis], end - box[axis])
    return box


def _strip(box: Box, axis: int, start: int, end: int) -> Box:
    left, top, width, height = box
    length = max(0, end - start)
    return (left, top + start, width, length) if axis else (left + start, top, length, height)


def _seams(image: Array) -> list[int]:
    """The columns that begin with a step which no tissue crosses, from top to bottom."""
    abruptness, flat = _abruptness(image)
    telling = (~flat).sum(axis=0)
    unbroken = (flat | (abruptness > _ABRUPT_THROUGHOUT)).all(axis=0)
    strong = (abruptness > _ABRUPT).sum(axis=0) >= np.maximum(2, telling / 2)
    return [int(column) + 1 for column in np.flatnonzero(unbroken & strong)]


def _abruptness(image: Array) -> tuple[Array, Array]:
    """For each stretch of each column: its step over the steps nearby, and whether all is flat."""
    steps = cv2.absdiff(image[:, 1:], image[:, :-1])
    stretches = [
        cv2.reduce(rows, 0, cv2.REDUCE_AVG, dtype=cv2.CV_32F)
        for rows in np.array_split(steps, _STRETCHES)
    ]
    step = np.concatenate(stretches).mean(axis=2)
    # JPEG's blocks and enlarged pixels step too, but they do so again on both sides.
    beside = np.zeros((1, 2 * _NEARBY + 1), np.uint8)
    beside[:, : _NEARBY - 1] = 1
    before, after = (
        cv2.dilate(step, side, borderType=cv2.BORDER_REFLECT)
        for side in (beside, beside[:, ::-1].copy())
    )
    usual = np.maximum(median_filter(step, (1, _NEARBY - 1)), np.minimum(before, after))
    return (step + _NOISE) / (usual + _NOISE), np.maximum(step, usual) < _NOISE
