"""One resolution of a TIFF as a grid of tiles, whatever its layout and colour model."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF

from engine.arrays import Array, Pixels
from engine.slides import colour, compression
from engine.slides.source import WHITE

_RAW_TILE = (4096, 64)
_JPEG_2000 = (
    COMPRESSION.JPEG2000,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.APERIO_JP2000_YCBC,
)
# These do not notice that their data ends early.
_UNCHECKED_CODECS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS)


class TiffTiles:
    """The tiles or strips of one page, or of three pages that hold red, green and blue."""

    def __init__(self, pages: Sequence[Any]) -> None:
        self._pages = pages
        self.page = page = pages[0].keyframe
        self.width, self.height = int(page.imagewidth), int(page.imagelength)
        self._planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        # Uncompressed images often have one vast strip, of which any part can be read.
        self._raw = not page.is_tiled and all(each.is_final for each in pages)
        if self._raw:
            self.tile_width, self.tile_height = min(self.width, _RAW_TILE[0]), _RAW_TILE[1]
        elif page.is_tiled:
            self.tile_width, self.tile_height = page.tilewidth, page.tilelength
        else:
            self.tile_width, self.tile_height = self.width, min(page.rowsperstrip, self.height)
        self.columns = math.ceil(self.width / self.tile_width)
        self.count = self.columns * math.ceil(self.height / self.tile_height)
        # A page may hold a focal stack, in layers of tiles that are one or more planes deep.
        self._layers = math.ceil(page.imagedepth / page.tiledepth)
        self._layer, self._depth = divmod(page.imagedepth // 2, page.tiledepth)
        self.is_colour_jpeg = (
            page.compression == COMPRESSION.JPEG
            and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
            and (page.bitspersample, page.samplesperpixel, self._planes) == (8, 3, 1)
            and len(pages) == 1
            and not page.jpegheader
        )

    @property
    def shrinks(self) -> tuple[int, ...]:
        """The factors by which tiles can be shrunk while decoding, which is far quicker."""
        if self.is_colour_jpeg and self.page.is_tiled:
            return compression.jpeg_shrinks(self.tile_width, self.tile_height)
        return (1,)

    def is_complete(self, file_size: int) -> bool:
        """Whether a file of this size holds every tile that the image needs."""
        for page in self._pages:
            offsets, lengths = page.dataoffsets, page.databytecounts
            if self._raw:
                end = offsets[0] + self.page.nbytes
            elif len(offsets) == len(lengths) >= self.count * self._layers * self._planes:
                end = np.add(offsets, lengths).max()
            else:
                return False
            if end > file_size:
                return False
        return True

    @cached_property
    def scanned(self) -> Array:
        """For each row and column of tiles, whether it is stored. Sparse files leave glass out."""
        return (
            np.reshape(np.ones(self.count) if self._raw else self._lengths, (-1, self.columns)) > 0
        )

    def pixels(self, index: int, shrink: int, white: float) -> Pixels | None:
        """A tile as RGB, or None if it was never scanned."""
        if self.is_colour_jpeg:
            return self._decode_jpeg(index, shrink, self._is_rgb_jpeg)
        samples = self.samples(index)
        if samples is None:
            return None
        pixels = self._to_rgb(samples, white)
        return colour.from_ycbcr(pixels) if self._decodes_to_ycbcr(index) else pixels

    @property
    def _lengths(self) -> Sequence[int]:
        return self._pages[0].databytecounts[self._segment(0) : self._segment(self.count)]

    @cached_property
    def _is_rgb_jpeg(self) -> bool:
        def stored(index: int) -> Array:
            pixels = self._decode_jpeg(index, 1, is_rgb=True)
            return np.empty(0, np.uint8) if pixels is None else pixels

        stated = self.page.photometric == PHOTOMETRIC.YCBCR
        # Strips are few and may be vast, and only scanners' tiles are copied under another label.
        lengths = self._lengths if self.page.is_tiled else ()
        return not compression.holds_ycbcr(lengths, stored, stated)

    def _segment(self, index: int, plane: int = 0) -> int:
        return (plane * self._layers + self._layer) * self.count + index

    def _decodes_to_ycbcr(self, index: int) -> bool:
        codec, stated = self.page.compression, self.page.photometric == PHOTOMETRIC.YCBCR
        if self._planes > 1:
            return stated
        if codec in _JPEG_2000 and (stated or codec == COMPRESSION.APERIO_JP2000_YCBC):
            return compression.keeps_components(
                self._read_segment(self._pages[0], self._segment(index))
            )
        # Codecs for pictures undo their own colour transform.
        return stated and codec not in TIFF.IMAGE_COMPRESSIONS

    def samples(self, index: int) -> Array | None:
        """A tile's stored values, shaped (height, width, channels)."""
        planes = []
        for page in self._pages:
            for plane in range(self._planes):
                if self._raw:
                    planes.append(self._read_raw(page, plane, index))
                    continue
                segment = self._segment(index, plane)
                data = self._read_segment(page, segment)
                if not data:
                    return None
                planes.append(self._decode(data, segment, page.jpegtables))
        return planes[0] if len(planes) == 1 else np.dstack(planes)

    def _decode(self, data: bytes, segment: int, jpegtables: bytes | None) -> Array:
        page = self.page
        stack = page.decode(data, segment, jpegtables=jpegtables, jpegheader=page.jpegheader)[0]
        samples = stack[self._depth]
        # tifffile may pad a tile that is cut short with black, which would pass for tissue.
        if page.compression in _UNCHECKED_CODECS and page.fillorder == 1 and not samples[-1].any():
            stored = TIFF.DECOMPRESSORS[page.compression](data)
            if 8 * len(stored) < samples.size * np.min(page.bitspersample):
                raise ValueError("the tile is cut short")
        return samples

    def _read(self, offset: int, length: int) -> bytes:
        file = self.page.parent.filehandle
        with file.lock:
            file.seek(offset)
            return file.read(length)

    def _read_segment(self, page: Any, segment: int) -> bytes:
        return self._read(page.dataoffsets[segment], page.databytecounts[segment])

    def _read_raw(self, page: Any, plane: int, index: int) -> Array:
        row, column = divmod(index, self.columns)
        left, top = column * self.tile_width, row * self.tile_height
        width = min(self.tile_width, self.width - left)
        height = min(self.tile_height, self.height - top)
        dtype = self.page.dtype.newbyteorder(self.page.parent.byteorder)
        pixel_bytes = dtype.itemsize * self.page.samplesperpixel // self._planes
        first = ((plane * self._layers + self._layer) * self.height + top) * self.width + left
        data = b"".join(
            self._read(page.dataoffsets[0] + start * pixel_bytes, width * pixel_bytes)
            for start in range(first, first + height * self.width, self.width)
        )
        return np.frombuffer(data, dtype).reshape(height, width, -1)

    def _decode_jpeg(self, index: int, shrink: int, is_rgb: bool) -> Pixels | None:
        data = self._read_segment(self._pages[0], self._segment(index))
        if not data:
            return None
        stream = data[:2] + (self.page.jpegtables or b"")[2:-2] + data[2:]
        return compression.decode_jpeg(stream, is_rgb, shrink, self.tile_width * self.tile_height)

    def _to_rgb(self, samples: Array, white: float) -> Pixels:
        page = self.page
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = page.colormap.T
            palette = palette >> 8 if palette.max() > WHITE else palette
            return palette.astype(np.uint8)[samples[..., 0].astype(np.intp)]
        samples = np.ascontiguousarray(colour.to_bytes(samples, white))
        if page.photometric == PHOTOMETRIC.CIELAB:
            return colour.from_lab(samples[..., :3])
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return colour.from_cmyk(samples[..., :4], page.iccprofile)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return colour.flatten(WHITE - samples[..., :1])
        premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        if not premultiplied and EXTRASAMPLE.UNASSALPHA not in page.extrasamples:
            samples = samples[..., : 3 if samples.shape[2] >= 3 else 1]
        return colour.flatten(np.ascontiguousarray(samples), premultiplied)
