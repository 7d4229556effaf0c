"""What every file format offers: levels of pixels, a scale, and an account of what was damaged."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.arrays import Pixels
from engine.slides import refusals

WHITE = 255
PLAUSIBLE_MPP = (0.06, 20.0)
"""From an oil lens to an overview. Printing resolutions, up to 1,200 dpi, all lie above it."""
_TILES_NAMED = 5
_MOST_LOST_TILES = 500


@dataclass(frozen=True)
class Level:
    """A stored resolution of an image, decoded at its own size or `shrink` times smaller.

    Its size tells how much it is reduced, unless it is padded and has a `downsample` for that.
    """

    stored_width: int
    stored_height: int
    shrink: int = 1
    tile_width: int = 1
    tile_height: int = 1
    downsample: float | None = None

    # A last pixel that is partly padding is left out, as padding is often black.
    @property
    def width(self) -> int:
        return max(self.stored_width // self.shrink, 1)

    @property
    def height(self) -> int:
        return max(self.stored_height // self.shrink, 1)

    @property
    def whole(self) -> "Window":
        """The window that holds all of the level."""
        return Window(0, 0, self.width, self.height)


@dataclass(frozen=True)
class Window:
    """A rectangle of whole pixels of one level."""

    left: int
    top: int
    width: int
    height: int

    def split(self, tile_width: int, tile_height: int) -> Iterator[tuple["Window", "Window"]]:
        """Each tile that this window touches, of a grid that starts at 0, 0, with the overlap."""
        right, bottom = self.left + self.width, self.top + self.height
        for y in range(self.top - self.top % tile_height, bottom, tile_height):
            top = max(y, self.top)
            height = min(y + tile_height, bottom) - top
            for x in range(self.left - self.left % tile_width, right, tile_width):
                left = max(x, self.left)
                width = min(x + tile_width, right) - left
                yield Window(x, y, tile_width, tile_height), Window(left, top, width, height)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """This window's rows and columns in an array that holds `outer`."""
        left, top = self.left - outer.left, self.top - outer.top
        return slice(top, top + self.height), slice(left, left + self.width)


class Source(ABC):
    """An open image file. Reads are thread-safe."""

    levels: Sequence[Level]
    """Level 0 comes first; the others follow from fine to coarse."""
    mpp: float | None = None
    """The scale that the file states, however absurd."""
    origin: tuple[int, int] = (0, 0)
    profile: bytes | None = None
    """An ICC profile that is yet to be applied to what `read` returns."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.warnings: list[str] = []
        self.damaged_levels: set[int] = set()
        """Reduced levels with a bad tile. One such tile may stand for much of the slide."""
        self._lost_tiles: set[tuple[int, int]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def read(self, level: int, window: Window) -> Pixels:
        """A new array of the pixels in `window`, which lies inside the level."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""

    def drift(self, level: int, left: int, top: int) -> tuple[float, float]:
        """How far from this corner of a window, in the level's pixels, `read` really starts."""
        return 0.0, 0.0

    def is_unscanned(self, level: int, window: Window) -> bool:
        """Whether `window` is known to be blank without reading it."""
        return False

    def note_damage(self, level: int, tile: Window) -> None:
        """Record that a tile of a level is unreadable, and give up if much of level 0 is."""
        base, shrink = self.levels[0], self.levels[level].shrink
        if self.levels[level].stored_width != base.width:
            self.damaged_levels.add(level)
            self._warn("A reduced level is damaged; a finer one is read in its place.")
            return
        x, y = tile.left * shrink, tile.top * shrink
        self._lost_tiles.add((x, y))
        lost = len(self._lost_tiles)
        lost_area = lost * tile.width * tile.height * shrink**2
        if lost > _MOST_LOST_TILES or lost_area > base.width * base.height / 3:
            raise refusals.damaged(self.name, "much of its image cannot be decoded")
        if lost <= _TILES_NAMED:
            self._warn(f"The tile at x={x}, y={y} is damaged and was read as blank.")
        else:
            self._warn(f"Over {_TILES_NAMED} tiles are damaged and were read as blank.")

    def middle_of(self, planes: int) -> int:
        """The number of the plane to read from a stack, in which the middle one is in focus."""
        if planes > 1:
            self._warn("The file holds a stack of images; the middle one is used.")
        return planes // 2

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


class MemorySource(Source):
    """An image that has been decoded whole."""

    def __init__(self, pixels: Pixels, name: str, mpp: float | None) -> None:
        super().__init__(name)
        self._pixels = pixels
        self.levels = [Level(pixels.shape[1], pixels.shape[0])]
        self.mpp = mpp

    def read(self, level: int, window: Window) -> Pixels:
        return self._pixels[window.within(self.levels[0].whole)].copy()

    def close(self) -> None:
        """There is no file to release."""


def blank(width: int, height: int) -> Pixels:
    """A white image."""
    return np.full((height, width, 3), WHITE, np.uint8)
