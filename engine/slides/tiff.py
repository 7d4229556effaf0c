"""TIFF, OME-TIFF and SVS through tifffile, a tile at a time."""

import logging
import math
import struct
import threading
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import tifffile
from cachetools import LRUCache, cachedmethod

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.limits import MAX_QUERY_PIXELS
from engine.slides import colour, refusals
from engine.slides.source import WHITE, Level, Source, Window, blank
from engine.slides.tiff_images import scan_levels
from engine.slides.tiff_scale import stated_mpp
from engine.slides.tiff_tiles import DECODING_ERRORS, TiffTiles

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CACHE_BYTES = 32 * 2**20
_TILES_SAMPLED = 24
_PARSING_ERRORS = (*DECODING_ERRORS, ArithmeticError, KeyError, TypeError, struct.error)
_APERIO_JPEG_2000 = (33003, 33005)
_COLOUR_MODELS = ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR")

# Without a handler, tifffile's remarks on a damaged file would be printed beside our one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffSource(Source):
    """The scan in a TIFF, with its pyramid. It closes `file` when it is closed."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        super().__init__(name)
        self._file = file
        try:
            tiff = tifffile.TiffFile(file, _multifile=False)
            tiff.filehandle.set_lock(True)
            stored = self._stored_levels(tiff)
            for tiles in stored:
                self._check(tiles, tiff.filehandle.size)
            base = stored[0]
            self.mpp = stated_mpp(tiff, base.page)
            self.origin = base.first_scanned()
            self.profile = base.page.iccprofile
            is_turned = not base.page.is_tiled and "Orientation" in base.page.tags
            self.orientation = int(base.page.tags["Orientation"].value) if is_turned else 1
            self._white = _white_level(stored[-1])
        except _PARSING_ERRORS as error:
            raise refusals.damaged(name, error) from error
        self.has_aperio_quirks = base.page.is_svs and (
            base.page.compression in _APERIO_JPEG_2000 or not base.scanned.all()
        )
        """Whether it needs OpenSlide, which knows these colours and fills these missing tiles."""
        self._decoders = _quickest_decoders(stored)
        self.levels = [
            Level(tiles.width, tiles.height, shrink, tiles.tile_width // shrink)
            for tiles, shrink in self._decoders
        ]
        # Room for two of the largest tiles, or a file of one strip would be decoded at every read.
        room = max(_CACHE_BYTES, 6 * base.tile_width * base.tile_height)
        self._cache: LRUCache[tuple[int, int], Pixels] = LRUCache(room, lambda tile: tile.nbytes)
        self._cache_lock = threading.Lock()

    def read(self, level: int, window: Window) -> Pixels:
        tiles, shrink = self._decoders[level]
        pixels = np.empty((window.height, window.width, 3), np.uint8)
        for tile, part in window.split(tiles.tile_width // shrink, tiles.tile_height // shrink):
            index = tile.top // tile.height * tiles.columns + tile.left // tile.width
            try:
                pixels[part.within(window)] = self._tile(level, index)[part.within(tile)]
            except DECODING_ERRORS:
                pixels[part.within(window)] = blank(part.width, part.height)
                self.note_damage(level, tile)
            except OSError as error:
                raise refusals.inaccessible(self.name, error) from error
        return pixels

    def is_unscanned(self, level: int, window: Window) -> bool:
        tiles, shrink = self._decoders[level]
        width, height = tiles.tile_width // shrink, tiles.tile_height // shrink
        rows = slice(window.top // height, math.ceil((window.top + window.height) / height))
        columns = slice(window.left // width, math.ceil((window.left + window.width) / width))
        return not tiles.scanned[rows, columns].any()

    def close(self) -> None:
        self._file.close()
        with self._cache_lock:
            self._cache.clear()

    @cachedmethod(lambda self: self._cache, lock=lambda self: self._cache_lock)
    def _tile(self, level: int, index: int) -> Pixels:
        tiles, shrink = self._decoders[level]
        return tiles.pixels(index, shrink, self._white)

    def _stored_levels(self, tiff: tifffile.TiffFile) -> list[TiffTiles]:
        stored = scan_levels(tiff, self.name)
        levels = [TiffTiles(self._pages(level)) for level in stored]
        if len(stored[0].pages) > len(self._pages(stored[0])):
            self.warnings.append("The file holds a stack of images; the middle one is used.")
        return levels

    def _pages(self, series: Any) -> list[Any]:
        """The page to read, or the three that hold its colours, from the middle of any stack."""
        outer = len(series.shape) - len(series.keyframe.shape)
        numbers = np.arange(math.prod(series.shape[:outer])).reshape(series.shape[:outer])
        chosen = numbers[
            tuple(
                slice(None) if axis == "C" else length // 2
                for axis, length in zip(series.axes, numbers.shape, strict=False)
            )
        ]
        pages = [series.pages[int(number)] for number in np.ravel(chosen)]
        if None in pages:
            raise refusals.damaged(self.name, "some of its planes are missing or in other files")
        channels = len(pages) * series.keyframe.samplesperpixel
        if (len(pages) > 1 and channels != 3) or channels > 5:
            raise SlideScoutError(
                f"{self.name} has {channels} channels, as in fluorescence imaging. "
                "Export it as an RGB image."
            )
        return pages

    def _check(self, tiles: TiffTiles, file_size: int) -> None:
        name, page = self.name, tiles.page
        refusals.check_slide_size(name, tiles.width, tiles.height)
        if not tiles.is_complete(file_size):
            raise refusals.damaged(
                name, f"it lacks part of its {tiles.width:,} × {tiles.height:,} pixels"
            )
        if tiles.tile_width * tiles.tile_height > MAX_QUERY_PIXELS:
            raise refusals.too_large_to_decode(name)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.dtype is None:
            raise SlideScoutError(f"{name} uses an unknown kind of compression. {refusals.CONVERT}")
        if getattr(page.photometric, "name", None) not in _COLOUR_MODELS:
            raise SlideScoutError(f"{name} uses a rare colour model. Export it as an RGB image.")


def _quickest_decoders(stored: list[TiffTiles]) -> list[tuple[TiffTiles, int]]:
    """Each stored level, and the shrunken decodings that fill the gap to the next."""
    next_widths = [tiles.width for tiles in stored[1:]] + [0]
    return [
        (tiles, shrink)
        for tiles, next_width in zip(stored, next_widths, strict=True)
        for shrink in tiles.shrinks
        if shrink == 1 or tiles.width / shrink > 1.2 * next_width
    ]


def _white_level(tiles: TiffTiles) -> float:
    """One white for the whole image, so that tiles agree."""
    page = tiles.page
    if page.dtype.kind in "bu" and page.bitspersample <= 8:
        return 2**page.bitspersample - 1
    whites = []
    for index in np.unique(np.linspace(0, tiles.count - 1, _TILES_SAMPLED, dtype=int)):
        with suppress(*DECODING_ERRORS):
            samples = tiles.samples(int(index))
            if samples is not None:
                whites.append(colour.white_level(samples[::4, ::4]))
    return max(whites, default=WHITE)
