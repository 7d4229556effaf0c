"""Encoding one slide for several sets at once, so that each tile of it is read only once."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from engine.arrays import Array, Pixels
from engine.hardware import usable_cores
from engine.progress import OnProgress, Progress, ignore_progress, step_of
from engine.records.slides import SlideRecord
from engine.sets.grid import tissue_share
from engine.sets.tiling import Tile, cover
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue
from engine.store.vectors import ArrayName

_LEAST_MARGIN = 24
_SIDES_ON_GPU = 4
"""A GPU takes a batch only of tiles of one shape, so their sides have so many lengths."""
_MOST_THREADS, _MOST_THREADS_BESIDE_GPU = 12, 32


@dataclass(frozen=True)
class Section:
    """An open slide with its record and its tissue."""

    slide: Slide
    record: SlideRecord
    tissue: Tissue


@dataclass(frozen=True)
class Encoded:
    """What a set stores of a slide, which has `count` vectors."""

    arrays: Mapping[ArrayName, Array]
    count: int


@dataclass(frozen=True)
class TileShape:
    """Tiles are whole cells, and at most `side` pixels with their margins."""

    cell: int = 16
    side: int = 768
    margin: int = 0


@dataclass(frozen=True)
class TilePixels:
    """A tile of one level, in that level's pixels: `pixels` reach `margin` beyond it all round."""

    downsample: float
    corner: Array
    cell: int
    on_tissue: Array
    """For each cell of the tile, whether it holds tissue."""
    margin: int
    pixels: Pixels
    grown: Pixels
    """For a GPU, `pixels` with the slide to their right and below, up to one of a few sizes.
    That gives the edge more context, so the anchors are not quite the CPU's."""


class Encoding:
    """One set's work on one slide. If it names `levels`, it is shown their tissue tile by tile."""

    levels: tuple[float, ...] = ()
    shape: TileShape | None = None
    """The tiles that it needs, or None if any will do."""
    on_gpu = False
    """Whether `read` sleeps while a GPU works."""

    def read(self, tile: TilePixels) -> Callable[[], None]:
        """Work on a tile, in any thread. What this returns is called in the order of the tiles."""
        raise NotImplementedError

    def finish(self, on_progress: OnProgress) -> Encoded:
        """Do the rest."""
        raise NotImplementedError


def encode(section: Section, encodings: Sequence[Encoding], report: OnProgress) -> list[Encoded]:
    """Run each encoding. Those that can do with the same tiles share them."""
    shapes = {one.levels: one.shape for one in encodings if one.shape}
    passes = defaultdict(list)
    for one in encodings:
        if one.levels:
            passes[one.levels, one.shape or shapes.get(one.levels) or TileShape()].append(one)
    steps = len(passes) + sum(not one.levels for one in encodings)
    stages = (step_of(report, number, steps) for number in range(steps))
    for (levels, shape), readers in passes.items():
        _read_tiles(section, levels, shape, readers, next(stages))
    return [one.finish(ignore_progress if one.levels else next(stages)) for one in encodings]


def _read_tiles(
    section: Section,
    levels: Sequence[float],
    shape: TileShape,
    readers: Sequence[Encoding],
    on_progress: OnProgress,
) -> None:
    """On every core, with few tiles in flight."""
    slide, cell, spare = section.slide, shape.cell, math.ceil(shape.margin / shape.cell)
    margin = max(spare * cell, _LEAST_MARGIN)
    cells = {level: _tissue_cells(section, level, cell) for level in levels}
    work = [
        (level, tile)
        for level in levels
        for tile in cover(cells[level], shape.side // cell - 2 * spare, spare)
    ]
    on_gpu = any(reader.on_gpu for reader in readers)
    step = shape.side // cell // _SIDES_ON_GPU if on_gpu else 1
    done = np.cumsum([tile.rows * tile.columns for _, tile in work])

    def read(level: float, tile: Tile) -> list[Callable[[], None]]:
        corner = np.array([tile.left, tile.top]) * cell
        width, height = (side * cell + 2 * margin for side in (tile.columns, tile.rows))
        # Not by padding: mirrored tissue moves a transformer's features far more than real does.
        right, below = (-(side + 2 * spare) % step * cell for side in (tile.columns, tile.rows))
        x, y = (corner - margin) * level
        grown = slide.read(x, y, (width + right, height + below), level)
        pixels = np.ascontiguousarray(grown[:height, :width])
        seen = TilePixels(level, corner, cell, cells[level][tile.cells], margin, pixels, grown)
        return [reader.read(seen) for reader in readers]

    threads, tiles = _threads(on_gpu), iter(work)
    pending: deque[Future[list[Callable[[], None]]]] = deque()
    # Idle BLAS threads spin, and would take the cores from the tiles.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for share in done / done[-1]:
            while len(pending) <= 4 * threads and (job := next(tiles, None)):
                pending.append(pool.submit(read, *job))
            for take_in in pending.popleft().result():
                take_in()
            on_progress(Progress(float(share), f"Encoding {slide.path.name}"))


def _threads(on_gpu: bool) -> int:
    if on_gpu:
        # Half of them decode while the others' tiles make up the card's batches.
        return min(2 * usable_cores(), _MOST_THREADS_BESIDE_GPU)
    return min(usable_cores(), _MOST_THREADS)


def _tissue_cells(section: Section, downsample: float, cell: int) -> Array:
    step, sides = cell * downsample, (section.slide.width, section.slide.height)
    xs, ys = ((np.arange(max(1, round(side / step))) + 0.5) * step for side in sides)
    return tissue_share(section.tissue, xs, ys, step) > 0
