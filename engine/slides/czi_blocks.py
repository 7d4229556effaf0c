"""The blocks of pixels that a Zeiss CZI file stores: where each lies, and its values.

Zeiss's pylibCZIrw (6.1) is not used: with no error, it garbles colour of more than 8 bits that is
compressed as zstd with its bytes sorted.
"""

import io
import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from defusedxml import ElementTree

from engine.arrays import Array
from engine.slides import refusals

_SEGMENT = struct.Struct("<16s8xq")
_FILE_HEADER = struct.Struct("<52xqq")
_ENTRY = struct.Struct("<2siqii6xi")
_AXIS = struct.Struct("<4sii4xi")
_BLOCK_HEADER = struct.Struct("<i4xq28xi")
_LEAST_BLOCK_HEADER, _DIRECTORY_HEADER, _METADATA_HEADER = 256, 128, 256
_PIXEL_TYPES = {
    0: ("u1", 1), 1: ("<u2", 1), 2: ("<f4", 1), 3: ("u1", 3), 4: ("<u2", 3), 8: ("<f4", 3),
    9: ("u1", 4), 12: ("<i4", 1), 13: ("<f8", 1),
}  # fmt: skip
_RAW, _JPEG, _LZW, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = _CODECS = 0, 1, 2, 4, 5, 6
_JPEG_XR_START, _SORTED_BYTES = b"II\xbc", b"\x03\x01\x01"


@dataclass(frozen=True, eq=False)
class Block:
    """A camera field, or a tile of the pyramid, stored at `size`. Its `box` is in level-0 pixels.

    `plane` is its place on the other axes, as in {"S": 1, "Z": 4}. A higher `layer` lies on top.
    """

    box: tuple[int, int, int, int]
    size: tuple[int, int]
    plane: Mapping[str, int]
    layer: int
    pixel_type: int
    codec: int
    part: int
    start: int

    @property
    def reduction(self) -> float:
        """Level-0 pixels to one of its own."""
        return max(self.box[2] - self.box[0], self.box[3] - self.box[1]) / max(self.size)

    @property
    def channels(self) -> int:
        return _PIXEL_TYPES[self.pixel_type][1]

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(_PIXEL_TYPES[self.pixel_type][0])

    def check_readable(self, name: str) -> None:
        """Refuse a way of storing pixels that cannot be decoded."""
        if self.part:
            raise refusals.unreadable(
                name, "pixels in other files", "Save it from ZEN as one file."
            )
        if self.codec not in _CODECS:
            remedy = "Save it from ZEN with JPEG XR or zstd compression."
            raise refusals.unreadable(name, f"a rare kind of compression ({self.codec})", remedy)
        if self.pixel_type not in _PIXEL_TYPES:
            raise refusals.unreadable(name, "a rare kind of sample", "Export it as an RGB image.")
        refusals.check_decodable(name, *self.size)

    def samples(self, path: Path) -> Array:
        """Its grey or RGB values, shaped (height, width, channels)."""
        with path.open("rb") as file:
            segment = _segment(file, self.start, b"ZISRAWSUBBLOCK")
        notes, length, axes = _BLOCK_HEADER.unpack_from(segment.ljust(_BLOCK_HEADER.size))
        start = max(_BLOCK_HEADER.size + axes * _AXIS.size, _LEAST_BLOCK_HEADER) + notes
        data = segment[start : start + length]
        # ZEN leaves a block raw, under the same label, if JPEG XR would not shrink it.
        if self.codec == _JPEG_XR and data.startswith(_JPEG_XR_START):
            return np.atleast_3d(imagecodecs.jpegxr_decode(data))[..., :3]
        if self.codec == _JPEG:
            return np.atleast_3d(imagecodecs.jpeg8_decode(data))[..., :3]
        shape = *self.size[::-1], self.channels
        data = self._unpacked(data, math.prod(shape) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype, math.prod(shape)).reshape(shape)[..., 2::-1]

    def _unpacked(self, data: bytes, length: int) -> bytes:
        if self.codec == _LZW:
            return bytes(imagecodecs.lzw_decode(data, out=length))
        if self.codec not in (_ZSTD, _ZSTD_WITH_HEADER):
            return data
        header = data[: data[0]] if self.codec == _ZSTD_WITH_HEADER else b""
        data = bytes(imagecodecs.zstd_decode(data[len(header) :], out=length))
        if header != _SORTED_BYTES or self.dtype.itemsize != 2:
            return data
        # All the low bytes come first, then all the high ones.
        return np.column_stack([*np.frombuffer(data, np.uint8).reshape(2, -1)]).tobytes()


def read_blocks(path: Path, name: str) -> list[Block]:
    """Every block. The label and the preview are attachments, and so are not among them."""
    with path.open("rb") as file:
        try:
            directory, _ = _FILE_HEADER.unpack_from(_segment(file, 0, b"ZISRAWFILE"))
            blocks = list(_listed(_segment(file, directory, b"ZISRAWDIRECTORY")))
            if own := [block.start for block in blocks if not block.part]:
                _segment(file, max(own), b"ZISRAWSUBBLOCK")
        except (ValueError, KeyError, struct.error) as error:
            raise refusals.damaged(name, error) from error
    return blocks


def stated_mpp(path: Path) -> float | None:
    """Microns a level-0 pixel, if stated."""
    with path.open("rb") as file, suppress(ValueError, struct.error, ElementTree.ParseError):
        _, start = _FILE_HEADER.unpack_from(_segment(file, 0, b"ZISRAWFILE"))
        segment = _segment(file, start, b"ZISRAWMETADATA")
        xml = segment[_METADATA_HEADER:][: int.from_bytes(segment[:4], "little")].rstrip(b"\0")
        metres = ElementTree.fromstring(xml).findtext(
            "Metadata/Scaling/Items/Distance[@Id='X']/Value", "0"
        )
        return round(1e6 * float(metres.replace(",", ".")), 9) or None
    return None


def _segment(file: BinaryIO, start: int, kind: bytes) -> bytes:
    room = file.seek(0, io.SEEK_END) - start - _SEGMENT.size
    if start < 0 or room < 0:
        raise ValueError("it ends early")
    file.seek(start)
    head = file.read(_SEGMENT.size)
    found, used = _SEGMENT.unpack(head)
    # Writers may give only the room that they set aside.
    length = used or int.from_bytes(head[16:24], "little")
    if found.rstrip(b"\0") != kind:
        raise ValueError("a part is not where its directory says")
    if not 0 <= length <= room:
        raise ValueError("it ends early")
    return file.read(length)


def _listed(directory: bytes) -> Iterator[Block]:
    at = _DIRECTORY_HEADER
    for _ in range(int.from_bytes(directory[:4], "little")):
        schema, pixel_type, start, part, codec, count = _ENTRY.unpack_from(directory, at)
        length = _ENTRY.size + count * _AXIS.size
        listed = _AXIS.iter_unpack(directory[at + _ENTRY.size : at + length])
        axes = {axis.rstrip(b"\0").decode(): numbers for axis, *numbers in listed}
        (left, width, across), (top, height, down) = axes.pop("X"), axes.pop("Y")
        size = across or width, down or height
        if schema != b"DV" or min(width, height, *size) < 1:
            raise ValueError("its directory is garbled")
        plane = {axis: place for axis, (place, *_) in axes.items()}
        box, layer = (left, top, left + width, top + height), plane.pop("M", 0)
        yield Block(box, size, plane, layer, pixel_type, codec, part, start)
        at += length
