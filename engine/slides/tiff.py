"""One image of a TIFF through tifffile, a tile at a time."""

import math
from typing import Any, BinaryIO

import tifffile

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.slides import refusals
from engine.slides.source import Level, Window
from engine.slides.tiff_images import TiffImage
from engine.slides.tiff_tiles import TiffTiles
from engine.slides.tiled import TiledSource, cropped_to, sampled_white

_COLOUR_MODELS = ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR")


class TiffSource(TiledSource):
    """An image with its pyramid. It closes `file`, if it is given one, when it is closed."""

    def __init__(self, image: TiffImage, name: str, file: BinaryIO | None = None) -> None:
        super().__init__(name)
        self._file = file
        self._stored = [self._checked(pages) for pages in image.levels]
        base = self._stored[0]
        levels = []
        for number, tiles in enumerate(self._stored):
            size, downsample = (tiles.width, tiles.height), image.downsamples.get(number)
            if downsample:
                size = cropped_to((base.width, base.height), size, downsample)
            levels.append(Level(*size, 1, tiles.tile_width, tiles.tile_height, downsample))
        self.set_levels(levels, [tiles.shrinks for tiles in self._stored])
        for tiles in self._stored:
            self._check_complete(tiles)
        self.middle_of(image.planes * base.page.imagedepth)
        page = base.page
        self.mpp, self.profile = image.mpp, page.iccprofile
        self.orientation = 1 if page.is_tiled else int(page.tags.valueof("Orientation", 1))
        self.is_sparse = not all(tiles.scanned.all() for tiles in self._stored)
        self.is_ome: bool = page.parent.is_ome
        if page.dtype.kind in "bu" and page.bitspersample <= 8:
            self._white = 2**page.bitspersample - 1
        else:
            last = self._stored[-1]
            self._white = sampled_white(levels[-1], lambda tile: last.samples(_index(last, tile)))

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        tiles = self._stored[stored]
        return tiles.pixels(_index(tiles, tile), shrink, self._white)

    def is_unscanned(self, level: int, window: Window) -> bool:
        width, height = self.levels[level].tile_width, self.levels[level].tile_height
        rows = slice(window.top // height, math.ceil((window.top + window.height) / height))
        columns = slice(window.left // width, math.ceil((window.left + window.width) / width))
        return not self._stored[self.decodings[level][0]].scanned[rows, columns].any()

    def close(self) -> None:
        super().close()
        if self._file:
            self._file.close()

    def _checked(self, pages: list[Any]) -> TiffTiles:
        name = self.name
        if None in pages:
            raise refusals.damaged(name, "some of its planes are missing")
        page = pages[0].keyframe
        channels = len(pages) * page.samplesperpixel
        if (len(pages) > 1 and channels != 3) or channels > 5:
            raise refusals.fluorescent(name, channels)
        refusals.check_slide_size(name, page.imagewidth, page.imagelength)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            codec = getattr(page.compression, "name", page.compression)
            raise refusals.unreadable(name, f"a rare kind of compression ({codec})")
        if page.dtype is None or page.dtype.kind == "c":
            raise refusals.unreadable(name, f"a rare kind of {page.bitspersample}-bit sample")
        model = getattr(page.photometric, "name", None)
        if model not in _COLOUR_MODELS and (model, page.dtype, channels) != ("CIELAB", "u1", 3):
            raise SlideScoutError(f"{name} uses a rare colour model. Export it as an RGB image.")
        return TiffTiles(pages)

    def _check_complete(self, tiles: TiffTiles) -> None:
        if not tiles.is_complete(tiles.page.parent.filehandle.size):
            raise refusals.damaged(
                self.name, f"it lacks part of its {tiles.width:,} × {tiles.height:,} pixels"
            )


def _index(tiles: TiffTiles, tile: Window) -> int:
    return tile.top // tile.height * tiles.columns + tile.left // tile.width
