"""Zeiss CZI: the scenes of a file, each laid together from overlapping camera fields.

OpenSlide reads 12-bit CZI as black, and refuses stacks. czifile for Python 3.11 has no zstd.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from cachetools import LRUCache, cached

from engine.arrays import Array, Pixels
from engine.slides import colour, refusals
from engine.slides.czi_blocks import Block, read_blocks, stated_mpp
from engine.slides.scenes import numbered
from engine.slides.source import WHITE, Level, Source, Window, blank
from engine.slides.tiled import TiledSource, inside, sampled_white

_TILE = 1024
_CACHE_BYTES = 128 * 2**20
_SAME_LEVEL = 1.4
"""Levels differ twice or more. Rounding makes a small block's reduction differ from its level's."""


def count_scenes(path: Path, name: str) -> int:
    """How many scenes the file holds."""
    return len(_scenes(path, name))


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open one scene, or all where they lie."""
    scenes = _scenes(path, name)
    return CziSource(path, [numbered(scenes, scene, name)] if scene else scenes, name)


class CziSource(TiledSource):
    """The picture that some of a file's scenes make. It keeps no file open."""

    def __init__(self, path: Path, scenes: Sequence[Sequence[Block]], name: str) -> None:
        super().__init__(name)
        self._path = path
        pyramids = [_by_step(self._one_plane(blocks)) for blocks in scenes]
        if not all(1 in pyramid for pyramid in pyramids):
            raise refusals.damaged(name, "its full resolution is missing")
        fields = [block for pyramid in pyramids for block in pyramid[1]]
        boxes = np.array([block.box for block in fields])
        corner = boxes[:, :2].min(axis=0)
        width, height = (boxes[:, 2:].max(axis=0) - corner).tolist()
        self._fields = boxes - np.tile(corner, 2)
        steps = [step for step in sorted(pyramids[0]) if all(step in one for one in pyramids)]
        self._stored, self._blocks, self._boxes = [], [], []
        for step in (step for step in steps if step <= min(width, height)):
            blocks = [block for pyramid in pyramids for block in pyramid[step]]
            self._stored.append(Level(width // step, height // step, 1, _TILE, _TILE, step))
            self._blocks.append(blocks)
            self._boxes.append(_shrunk([block.box for block in blocks] - np.tile(corner, 2), step))
        self.set_levels(self._stored)
        self.mpp, self._white = stated_mpp(path), float(WHITE)
        if fields[0].dtype != np.uint8:
            self._white = sampled_white(self._stored[-1], self._some_samples)
        room = max(_CACHE_BYTES, 6 * max(math.prod(block.size) for block in fields))
        decoded: LRUCache[object, Pixels] = LRUCache(room, lambda pixels: pixels.nbytes)
        self._pixels = cached(decoded, lock=threading.Lock())(partial(_pixels, path, self._white))

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        level = self._stored[stored]
        tile = inside(level, tile)
        pixels = blank(tile.width, tile.height)
        for number, whole, part in _on(self._boxes[stored], tile):
            block = self._pixels(self._blocks[stored][number], (whole.width, whole.height))
            pixels[part.within(tile)] = block[part.within(whole)]
        if stored:
            # A tile of the pyramid is often black where nothing was scanned.
            unscanned = np.ones(pixels.shape[:2], bool)
            for _, _, part in _on(_shrunk(self._fields, level.downsample or 1), tile):
                unscanned[part.within(tile)] = False
            pixels[unscanned] = WHITE
        return pixels

    def close(self) -> None:
        super().close()
        self._pixels.cache_clear()

    def _one_plane(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """The first colour channel, the middle of a stack, and the first of anything else."""
        for block in blocks:
            block.check_readable(self.name)
        coloured = [block for block in blocks if block.channels > 1]
        if not coloured and (channels := len({block.plane.get("C") for block in blocks})) > 1:
            raise refusals.fluorescent(self.name, channels)
        blocks = coloured or blocks
        for axis in sorted({axis for block in blocks for axis in block.plane} - {"S"}):
            places = sorted({block.plane.get(axis, 0) for block in blocks})
            chosen = places[self.middle_of(len(places)) if axis in "ZT" else 0]
            blocks = [block for block in blocks if block.plane.get(axis, 0) == chosen]
        return blocks

    def _some_samples(self, tile: Window) -> Array | None:
        found = _on(self._boxes[-1], tile)
        return self._blocks[-1][found[len(found) // 2][0]].samples(self._path) if found else None


def _scenes(path: Path, name: str) -> list[list[Block]]:
    scenes: dict[int, list[Block]] = defaultdict(list)
    for block in read_blocks(path, name):
        scenes[block.plane.get("S", -1)].append(block)
    # A pyramid may span all scenes, and then belongs to none.
    found = [own for _, own in sorted(scenes.items()) if any(b.reduction == 1 for b in own)]
    if not found:
        raise refusals.damaged(name, "it holds no image")
    return found


def _by_step(blocks: Sequence[Block]) -> dict[int, list[Block]]:
    """The blocks of each level, from the lowest layer."""
    steps: list[int] = []
    for block in sorted(blocks, key=lambda block: -max(block.size)):
        if not any(1 / _SAME_LEVEL < block.reduction / step < _SAME_LEVEL for step in steps):
            steps.append(max(round(block.reduction), 1))
    levels = defaultdict(list)
    for block in sorted(blocks, key=lambda block: block.layer):
        levels[min(steps, key=lambda step: abs(block.reduction / step - 1))].append(block)
    return levels


def _shrunk(boxes: Array, step: float) -> Array:
    return np.floor(boxes / step + 0.5).astype(int)


def _on(boxes: Array, tile: Window) -> list[tuple[int, Window, Window]]:
    """Each box that touches a tile: its number, all of it, and the overlap."""
    starts = np.maximum(boxes[:, :2], (tile.left, tile.top))
    sizes = np.minimum(boxes[:, 2:], (tile.left + tile.width, tile.top + tile.height)) - starts
    return [
        (
            number,
            Window(*boxes[number, :2].tolist(), *(boxes[number, 2:] - boxes[number, :2]).tolist()),
            Window(*starts[number].tolist(), *sizes[number].tolist()),
        )
        for number in np.flatnonzero((sizes > 0).all(axis=1)).tolist()
    ]


def _pixels(path: Path, white: float, block: Block, size: tuple[int, int]) -> Pixels:
    pixels = colour.flatten(np.ascontiguousarray(colour.to_bytes(block.samples(path), white)))
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size)
