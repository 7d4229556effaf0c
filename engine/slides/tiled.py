"""A source that is decoded a tile at a time, so that a bad tile costs only itself."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from cachetools import LRUCache, cachedmethod

from engine.arrays import Array, Pixels
from engine.limits import MAX_QUERY_PIXELS
from engine.slides import colour, refusals
from engine.slides.source import WHITE, Level, Source, Window, blank

DECODING_ERRORS = (ValueError, RuntimeError, IndexError)
"""What the codecs raise on bad bytes."""

_CACHE_BYTES = 32 * 2**20
_TILES_SAMPLED = 24


class TiledSource(Source):
    """Subclasses call `set_levels`, and write `decode`."""

    def set_levels(self, stored: Sequence[Level], shrinks: Sequence[Sequence[int]] = ()) -> None:
        """Take the stored levels. Where their codec `shrinks`, that fills the gap to the next."""
        for level in stored:
            refusals.check_slide_size(self.name, level.width, level.height)
            if level.tile_width * level.tile_height > MAX_QUERY_PIXELS:
                raise refusals.too_large_to_decode(self.name)
        next_widths = [level.width for level in stored[1:]] + [0]
        self.decodings = [
            (number, shrink)
            for number, level in enumerate(stored)
            for shrink in (shrinks[number] if shrinks else (1,))
            if shrink == 1 or level.width / shrink > 1.2 * next_widths[number]
        ]
        """For each level, the stored one that it is decoded from, and how many times smaller."""
        self.levels = [_shrunk(stored[number], shrink) for number, shrink in self.decodings]
        # Room for two of the largest tiles, or a file of one strip would be decoded at every read.
        room = max(_CACHE_BYTES, 6 * stored[0].tile_width * stored[0].tile_height)
        self._cache: LRUCache[object, Pixels] = LRUCache(room, lambda tile: tile.nbytes)
        self._cache_lock = threading.Lock()

    @abstractmethod
    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        """A tile of a stored level, `shrink` times smaller, or None if it was never scanned.

        The tile may reach past the level's edge, and the pixels need not. It must be thread-safe.
        """

    def read(self, level: int, window: Window) -> Pixels:
        pixels, grid = np.empty((window.height, window.width, 3), np.uint8), self.levels[level]
        for tile, part in window.split(grid.tile_width, grid.tile_height):
            try:
                pixels[part.within(window)] = self._tile(level, tile)[part.within(tile)]
            except (NotImplementedError, ImportError) as error:
                feature = f"a rare kind of compression ({refusals.brief(error)})"
                raise refusals.unreadable(self.name, feature) from error
            except DECODING_ERRORS:
                pixels[part.within(window)] = WHITE
                self.note_damage(level, tile)
            except OSError as error:
                raise refusals.inaccessible(self.name, error) from error
        return pixels

    def close(self) -> None:
        with self._cache_lock:
            self._cache.clear()

    @cachedmethod(lambda self: self._cache, lock=lambda self: self._cache_lock)
    def _tile(self, level: int, tile: Window) -> Pixels:
        stored, shrink = self.decodings[level]
        place = Window(*(shrink * side for side in (tile.left, tile.top, tile.width, tile.height)))
        pixels = self.decode(stored, place, shrink)
        return blank(tile.width, tile.height) if pixels is None else pixels


def sampled_white(level: Level, samples: Callable[[Window], Array | None]) -> float:
    """One white for a whole image of more than 8 bits, so that its tiles agree."""
    tiles = [tile for tile, _ in level.whole.split(level.tile_width, level.tile_height)]
    whites: list[float] = []
    # In a random order, as a sparse image may have none of any fixed choice of tiles.
    for number in np.random.default_rng(0).permutation(len(tiles)):
        with suppress(*DECODING_ERRORS, ImportError):
            if (found := samples(tiles[number])) is not None and found.any():
                whites.append(colour.white_level(found[::4, ::4]))
        if len(whites) == _TILES_SAMPLED:
            break
    return max(whites, default=WHITE)


def inside(level: Level, tile: Window) -> Window:
    """The part of a tile that lies on the level."""
    width, height = level.width - tile.left, level.height - tile.top
    return Window(tile.left, tile.top, min(tile.width, width), min(tile.height, height))


def cropped_to(base: tuple[int, int], padded: Iterable[int], downsample: float) -> tuple[int, int]:
    """The width and height of a padded level without what lies beyond level 0."""
    width, height = np.minimum(list(padded), np.ceil(np.divide(base, downsample)))
    return int(width), int(height)


def _shrunk(level: Level, shrink: int) -> Level:
    width, height = level.tile_width // shrink, level.tile_height // shrink
    return replace(level, shrink=shrink, tile_width=width, tile_height=height)
