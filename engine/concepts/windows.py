"""The pixels of an example: a few windows on it, at the scale at which concepts are learnt."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from engine.arrays import Array, Pixels
from engine.geometry import Region
from engine.outlines import outline_mask, shape_of
from engine.records.regions import SlideRegion
from engine.sets.tiling import Tile, cover
from engine.slides.query import resized, shrunk_size
from engine.slides.slide import Slide

MARGIN = 3
"""The cells round a tile that its own cells' surroundings reach."""

_LONGEST, _SAMPLE_SIDE, _SAMPLES = 40, 8, 16


@dataclass(frozen=True)
class Window:
    """Pixels, and which of them the example holds."""

    pixels: Pixels
    held: Array

    def encoded(self) -> bytes:
        """As WebP, whose colours stay where it is transparent."""
        file, layers = io.BytesIO(), np.dstack([self.pixels, self.held.astype(np.uint8) * 255])
        Image.fromarray(layers).save(file, "WEBP", quality=96, exact=True)
        return file.getvalue()

    @classmethod
    def decoded(cls, content: bytes) -> "Window":
        """Read what `encoded` wrote."""
        layers = np.asarray(Image.open(io.BytesIO(content), formats=["WEBP"]).convert("RGBA"))
        return cls(np.ascontiguousarray(layers[..., :3]), layers[..., 3] > 127)

    def shrunk(self, shrink: float) -> "Window":
        """At so many of its pixels to one."""
        size = shrunk_size((self.held.shape[1], self.held.shape[0]), shrink)
        return Window(resized(self.pixels, size), resized(self.held, size))


@dataclass(frozen=True)
class Level:
    """A slide at one `downsample`, in square cells of `cell` pixels."""

    slide: Slide
    downsample: float
    cell: int

    @property
    def step(self) -> float:
        """A cell's side in level-0 pixels."""
        return self.cell * self.downsample

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in the level's pixels."""
        return shrunk_size((self.slide.width, self.slide.height), self.downsample)

    @property
    def cells(self) -> tuple[int, int]:
        """Rows and columns. The last may be cut short."""
        return -(-self.size[1] // self.cell), -(-self.size[0] // self.cell)

    def read(self, tile: Tile) -> tuple[Pixels, Tile]:
        """A tile with its margin, as far as the slide reaches, and the cells that this covers."""
        top, left = max(0, tile.top - MARGIN), max(0, tile.left - MARGIN)
        bottom = min(self.cells[0], tile.top + tile.rows + MARGIN)
        right = min(self.cells[1], tile.left + tile.columns + MARGIN)
        ends = np.minimum(self.size, (right * self.cell, bottom * self.cell))
        size = int(ends[0]) - left * self.cell, int(ends[1]) - top * self.cell
        pixels = self.slide.read(left * self.step, top * self.step, size, self.downsample)
        return pixels, Tile(top, left, bottom - top, right - left)

    def region(self, tile: Tile) -> Region:
        """Where a tile lies."""
        x, y = tile.left + tile.columns / 2, tile.top + tile.rows / 2
        step = float(self.step)
        return Region(x * step, y * step, tile.columns * step, tile.rows * step)


def windows_on(level: Level, place: SlideRegion, tissue: Array | None) -> Iterator[Window]:
    """All of a small example, and squares from all over a large one.

    Only what lies on `tissue`, a mask of the whole slide, is held.
    """
    outline, cell = shape_of(place.outline, place.region).wkt, level.cell
    whole = Tile(0, 0, *level.cells)
    if max(level.cells) <= _LONGEST:
        # A small image's examples share one window, and so one run of the encoder.
        tiles = [whole]
    else:
        wanted = outline_mask(outline, level.region(whole), level.cells[::-1])
        if tissue is not None and (on := wanted & _sampled(level, tissue, whole, 1)).any():
            wanted = on
        tiles = cover(wanted, _LONGEST, MARGIN)
        if sum((t.rows + 2 * MARGIN) * (t.columns + 2 * MARGIN) for t in tiles) > 2 * _LONGEST**2:
            tiles = _some_squares(wanted)
    for tile in tiles:
        pixels, seen = level.read(tile)
        held = outline_mask(outline, level.region(seen), (seen.columns * cell, seen.rows * cell))
        own = np.zeros((seen.rows, seen.columns), bool)
        own[tile.within(seen).cells] = True
        held &= own.repeat(cell, 0).repeat(cell, 1)
        if tissue is not None and (on := held & _sampled(level, tissue, seen, cell)).any():
            held = on
        yield Window(pixels, held[: pixels.shape[0], : pixels.shape[1]])


def _some_squares(wanted: Array) -> list[Tile]:
    """Squares of a grid, each as likely to be taken as it is full."""
    squares, counts = np.unique(np.argwhere(wanted) // _SAMPLE_SIDE, axis=0, return_counts=True)
    chance, most = np.random.default_rng(0), min(_SAMPLES, len(squares))
    corners = chance.choice(squares, most, replace=False, p=counts / counts.sum()) * _SAMPLE_SIDE
    return [
        Tile(
            top,
            left,
            min(_SAMPLE_SIDE, wanted.shape[0] - top),
            min(_SAMPLE_SIDE, wanted.shape[1] - left),
        )
        for top, left in corners.tolist()
    ]


def _sampled(level: Level, mask: Array, tile: Tile, a_cell: int) -> Array:
    """A mask of the whole slide under a tile, at so many pixels to a cell's side."""
    zoom = level.step * mask.shape[1] / level.slide.width
    matrix = np.array([[1 / a_cell, 0, tile.left], [0, 1 / a_cell, tile.top]]) * zoom
    matrix[:, 2] += zoom / a_cell / 2 - 0.5
    size, flags = (tile.columns * a_cell, tile.rows * a_cell), cv2.WARP_INVERSE_MAP
    return (
        cv2.warpAffine(mask.astype(np.uint8), matrix, size, None, flags, cv2.BORDER_REPLICATE) > 0
    )
