"""Choosing a level to read, and knowing exactly where its pixels lie on level 0.

A level of 2,080 pixels under 8,323 was made either by squeezing all 8,323 into it, or by shrinking
4 times and dropping the last 3. Both are common, no file says which, and at the far corner they
differ by most of a pixel. So the pixels are asked.
"""

from functools import cached_property

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.slides.resampling import coarsest_step, render
from engine.slides.source import Level, Source

_PROBE_SIDE = 48
_LARGEST_PROBED_LEVEL = 4096
_SURVEY_SIDE = 1024


class Pyramid:
    """A source's levels as one image, in level-0 pixels."""

    def __init__(self, source: Source) -> None:
        self._source = source
        base = source.levels[0]
        self._squeezed = np.array([_squeezed_scale(base, level) for level in source.levels])
        self._cropped = np.array([_cropped_scale(base, level) for level in source.levels])

    def render(self, matrix: Array, size: tuple[int, int]) -> Pixels:
        """The `size` (width, height) image whose points the 3 x 3 `matrix` takes to level 0."""
        steps = self._squeezed.min(axis=1)
        steps[list(self._source.damaged_levels)] = 0
        level = int(np.argmax(steps * (steps <= coarsest_step(matrix))))
        scale = self._squeezed[level]
        if (scale != self._cropped[level]).any() and self._drops_remainders:
            scale = self._cropped[level]
        pixels = render(self._source, level, np.diag([*(1 / scale), 1]) @ matrix, size)
        return self.render(matrix, size) if level in self._source.damaged_levels else pixels

    @cached_property
    def _drops_remainders(self) -> bool:
        """Compare a small level with the one above it, where the two accounts differ most."""
        levels = self._source.levels
        stored = [number for number, level in enumerate(levels) if level.shrink == 1]
        pairs = [
            (coarse, fine)
            for position, coarse in enumerate(stored)
            for fine in stored[max(position - 2, 0) : position]
            if min(levels[coarse].width, levels[coarse].height) >= 2 * _PROBE_SIDE
            and max(levels[coarse].width, levels[coarse].height) <= _LARGEST_PROBED_LEVEL
        ]
        if not pairs:
            return False
        coarse, fine = max(pairs, key=lambda pair: self._worth_of_probing(*pair))
        corner, probe = self._detailed_patch(coarse)
        errors = []
        for scales in (self._squeezed, self._cropped):
            step = scales[coarse] / scales[fine]
            matrix = np.diag([*step, 1])
            matrix[:2, 2] = corner * step
            drawn = render(self._source, fine, matrix, (_PROBE_SIDE, _PROBE_SIDE))
            errors.append(cv2.norm(_softened(drawn), _softened(probe)))
        return errors[1] < errors[0]

    def _worth_of_probing(self, coarse: int, fine: int) -> float:
        """How far, in its own pixels, the accounts differ; small levels are quicker to search."""
        level = self._source.levels[coarse]
        squeezed, cropped = (each[coarse] / each[fine] for each in (self._squeezed, self._cropped))
        gap = np.hypot(*((squeezed / cropped - 1) * (level.width, level.height)))
        return float(gap / (max(level.width, level.height) + _SURVEY_SIDE))

    def _detailed_patch(self, level: int) -> tuple[Array, Pixels]:
        """A patch with sharp edges, far from the origin, and its top-left corner."""
        stored = self._source.levels[level]
        pixels = render(self._source, level, np.eye(3), (stored.width, stored.height))
        rows, columns = stored.height // _PROBE_SIDE, stored.width // _PROBE_SIDE
        green = cv2.extractChannel(pixels, 1)[: rows * _PROBE_SIDE, : columns * _PROBE_SIDE]
        edges = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        detail = cv2.resize(edges, (columns, rows), interpolation=cv2.INTER_AREA)
        distance = np.outer(np.arange(rows) + 0.5, np.arange(columns) + 0.5) ** 0.5
        row, column = divmod(int(np.argmax(detail.astype(float) ** 2 * distance)), columns)
        left, top = column * _PROBE_SIDE, row * _PROBE_SIDE
        return np.array([left, top]), pixels[top : top + _PROBE_SIDE, left : left + _PROBE_SIDE]


def _squeezed_scale(base: Level, level: Level) -> Array:
    """The level-0 width and height of a level's pixel, if the level spans all of level 0."""
    if level.downsample:
        return np.full(2, float(level.downsample * level.shrink))
    ratio = np.divide((base.width, base.height), (level.stored_width, level.stored_height))
    return ratio * level.shrink


def _cropped_scale(base: Level, level: Level) -> Array:
    """The same if the level was shrunk by a whole factor, where its size allows that."""
    squeezed = _squeezed_scale(base, level)
    if level.downsample:
        return squeezed
    stored = np.array([level.stored_width, level.stored_height])
    ratio = squeezed[np.argmax(stored)] / level.shrink
    for factor in (2 ** round(np.log2(ratio)), max(round(ratio), 1)):
        if np.abs(np.divide((base.width, base.height), factor) - stored).max() < 1:
            return np.full(2, float(factor * level.shrink))
    return squeezed


def _softened(pixels: Pixels) -> Array:
    """Blurred, so that the blur of interpolation counts for little beside a shift."""
    return cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1.5)[4:-4, 4:-4]
