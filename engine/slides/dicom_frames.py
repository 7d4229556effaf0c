"""One DICOM file of a slide: where each of its frames lies, and its pixels."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from pydicom import encaps, uid
from pydicom.pixels.decoders.base import get_decoder

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, compression, refusals
from engine.slides.dicom import read_header

_PIXELS_TAG = b"\xe0\x7f\x10\0"
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_STREAM_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff", b"\0\0\0\x0cj")
_JPEG_2000 = tuple(uid.JPEG2000TransferSyntaxes)
_DECODERS: list[tuple[Iterable[str], Callable[..., Any]]] = [
    (uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    (uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    (_JPEG_2000, imagecodecs.jpeg2k_decode),
    ([f"1.2.840.10008.1.2.4.{number}" for number in (110, 111, 112)], imagecodecs.jpegxl_decode),
]
_CODECS = {syntax: decode for syntaxes, decode in _DECODERS for syntax in syntaxes}
_READ_BY_PYDICOM = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.RLELossless)
_YCBCR = ("YBR_FULL", "YBR_FULL_422", "YBR_ICT")
_COLOUR_MODELS = ("RGB", "YBR_RCT", "MONOCHROME1", "MONOCHROME2", *_YCBCR)
_NEEDED = (
    "TotalPixelMatrixColumns", "TotalPixelMatrixRows", "Columns", "Rows", "SamplesPerPixel",
    "BitsAllocated", "PhotometricInterpretation",
)  # fmt: skip


class Placement(NamedTuple):
    """A frame, its top-left corner in its level, and its optical path and focal depth."""

    frame: int
    left: int
    top: int
    channel: str
    depth: float


class Instance:
    """A file that holds a level, or part of one. It keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header, self._pixels_start = read_header(path)

    @cached_property
    def size(self) -> tuple[int, int]:
        """The width and height of its level."""
        return int(self.header.TotalPixelMatrixColumns), int(self.header.TotalPixelMatrixRows)

    @cached_property
    def tile(self) -> tuple[int, int]:
        """The width and height of a frame."""
        return int(self.header.Columns), int(self.header.Rows)

    @cached_property
    def mpp(self) -> float | None:
        """Microns a pixel, if stated."""
        measures = _item(self.header, "SharedFunctionalGroupsSequence", "PixelMeasuresSequence")
        spacing = measures.get("PixelSpacing") or self.header.get("PixelSpacing")
        width = float(self.header.get("ImagedVolumeWidth") or 0)
        return 1000 * (float(spacing[1]) if spacing else width / self.size[0]) or None

    @cached_property
    def corner(self) -> tuple[float, float]:
        """Where its first pixel lies on the glass, in millimetres."""
        origin = _item(self.header, "TotalPixelMatrixOriginSequence")
        x, y = (float(origin.get(f"{axis}OffsetInSlideCoordinateSystem") or 0) for axis in "XY")
        return x, y

    @property
    def profile(self) -> bytes | None:
        """Its ICC profile."""
        return _item(self.header, "OpticalPathSequence").get("ICCProfile")

    @property
    def shrinks(self) -> tuple[int, ...]:
        """The factors by which frames can be shrunk while decoding."""
        is_regular = self._is_colour_jpeg and self.is_full
        return compression.jpeg_shrinks(*self.tile) if is_regular else (1,)

    def is_cut_short(self) -> bool:
        """Whether the file ends before its last frame does."""
        size, start = self.path.stat().st_size, self._pixels_start
        if self._read(start, 4) != _PIXELS_TAG:
            return True
        if self._is_compressed:
            return _END_OF_FRAMES not in self._read(max(size - 2**20, start), 2**20)
        return (
            self._first_byte + int.from_bytes(self._read(self._first_byte - 4, 4), "little") > size
        )

    def check_readable(self, name: str) -> None:
        """Refuse a way of storing pixels that cannot be decoded."""
        lacking = [keyword for keyword in _NEEDED if self.header.get(keyword) is None]
        if lacking and not self.is_cut_short():
            remedy = "If it was anonymised or converted, do that again and keep this element."
            raise SlideScoutError(f"{name} states no {lacking[0]}. {remedy}")
        if self._syntax not in (*_CODECS, *_READ_BY_PYDICOM):
            raise refusals.unreadable(name, f"tiles stored as {self._syntax.name}")
        is_told_by_stream = self._is_colour_jpeg and self._model.startswith("YBR")
        if self._model not in _COLOUR_MODELS and not is_told_by_stream:
            raise refusals.unreadable(name, f"the colour model {self._model}")

    def placements(self) -> Iterator[Placement]:
        """Where every frame lies."""
        header, (width, height) = self.header, self.tile
        paths = [
            str(one.get("OpticalPathIdentifier")) for one in header.get("OpticalPathSequence", ())
        ]
        if not self.is_full:
            for frame, groups in enumerate(header.PerFrameFunctionalGroupsSequence):
                place = _item(groups, "PlanePositionSlideSequence")
                path = _item(groups, "OpticalPathIdentificationSequence")
                yield Placement(
                    frame,
                    place.ColumnPositionInTotalImagePixelMatrix - 1,
                    place.RowPositionInTotalImagePixelMatrix - 1,
                    path.get("OpticalPathIdentifier") or "".join(paths[:1]),
                    float(place.get("ZOffsetInSlideCoordinateSystem") or 0),
                )
            return
        origin = _item(header, "TotalPixelMatrixOriginSequence")
        depth = float(origin.get("ZOffsetInSlideCoordinateSystem") or 0)
        columns, rows = math.ceil(self.size[0] / width), math.ceil(self.size[1] / height)
        planes = int(header.get("TotalPixelMatrixFocalPlanes") or 1)
        # A large level may be split into files, each of which carries on from the last.
        before = int(header.get("ConcatenationFrameOffsetNumber") or 0)
        for frame in range(self._count):
            layer, tile = divmod(before + frame, columns * rows)
            (row, column), (path, plane) = divmod(tile, columns), divmod(layer, planes)
            channel = paths[path] if path < len(paths) else str(path)
            yield Placement(frame, column * width, row * height, channel, depth + plane)

    def pixels(self, frame: int, shrink: int, white: float) -> Pixels:
        """A frame as RGB."""
        data = self._frame(frame)
        if self._is_colour_jpeg:
            return compression.decode_jpeg(
                data, not self._stores_ycbcr, shrink, math.prod(self.tile)
            )
        pixels = colour.flatten(np.ascontiguousarray(colour.to_bytes(self._decode(data), white)))
        if self._model == "MONOCHROME1":
            return 255 - pixels
        if self._syntax in _JPEG_2000:
            is_ycbcr = compression.keeps_components(data) and self._stores_ycbcr
        else:
            is_ycbcr = self._model in _YCBCR and self._syntax in uid.JPEGLSTransferSyntaxes
        return colour.from_ycbcr(pixels) if is_ycbcr else pixels

    def samples(self, frame: int) -> Array:
        """A frame's values, shaped (height, width, channels)."""
        return self._decode(self._frame(frame))

    @cached_property
    def _syntax(self) -> uid.UID:
        return self.header.file_meta.TransferSyntaxUID

    @cached_property
    def _model(self) -> str:
        return str(self.header.PhotometricInterpretation)

    @cached_property
    def _stores_ycbcr(self) -> bool:
        def stored(frame: int) -> Array:
            if self._is_colour_jpeg:
                return compression.decode_jpeg(self._frame(frame), True, 1, math.prod(self.tile))
            return self.samples(frame)

        lengths = [end - start for start, end in self._spans if self.header.BitsAllocated == 8]
        stated = self._model.startswith("YBR") and self._model != "YBR_RCT"
        return compression.holds_ycbcr(lengths, stored, stated)

    @cached_property
    def _count(self) -> int:
        # The claim is bounded, as a garbled one could be billions.
        return min(int(self.header.get("NumberOfFrames") or 1), self.path.stat().st_size)

    @cached_property
    def is_full(self) -> bool:
        """Whether frames follow the grid, as opposed to each stating its place."""
        groups = _item(self.header, "PerFrameFunctionalGroupsSequence")
        is_stated = self.header.get("DimensionOrganizationType") == "TILED_FULL"
        return is_stated or "PlanePositionSlideSequence" not in groups

    @cached_property
    def _is_colour_jpeg(self) -> bool:
        is_jpeg = self._syntax in uid.JPEGTransferSyntaxes
        return is_jpeg and (self.header.SamplesPerPixel, self.header.BitsAllocated) == (3, 8)

    @property
    def _is_compressed(self) -> bool:
        return self._syntax in _CODECS or self._syntax == uid.RLELossless

    @property
    def _first_byte(self) -> int:
        return self._pixels_start + (8 if self._syntax == uid.ImplicitVRLittleEndian else 12)

    def _decode(self, data: bytes) -> Array:
        header, (width, height) = self.header, self.tile
        if self._syntax in _CODECS:
            samples = _CODECS[self._syntax](data)
        else:
            decoder: Any = get_decoder(self._syntax)  # Its options are typed wrongly.
            samples, _ = decoder.as_array(
                encaps.encapsulate([data]) if self._syntax == uid.RLELossless else data,
                rows=height,
                columns=width,
                number_of_frames=1,
                samples_per_pixel=header.SamplesPerPixel,
                bits_allocated=header.BitsAllocated,
                bits_stored=header.BitsStored,
                pixel_representation=header.PixelRepresentation,
                photometric_interpretation=self._model,
                planar_configuration=header.get("PlanarConfiguration", 0),
                pixel_keyword="PixelData",
            )
        return np.atleast_3d(samples)

    def _frame(self, frame: int) -> bytes:
        if self._is_compressed:
            start, end = self._spans[frame]
            try:
                return b"".join(encaps.generate_fragments(self._read(start, end - start)))
            except struct.error as error:
                raise ValueError("the frame is cut short") from error
        samples = 2 if self._model == "YBR_FULL_422" else self.header.SamplesPerPixel
        length = math.prod(self.tile) * samples * self.header.BitsAllocated // 8
        return self._read(self._first_byte + frame * length, length)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """Where each frame's fragments start and end. pydicom seeks them anew for every frame."""
        with self.path.open("rb") as file:
            file.seek(self._first_byte)
            try:
                offsets = encaps.parse_basic_offsets(file)
                if extended := self.header.get("ExtendedOffsetTable"):
                    offsets = np.frombuffer(extended, "<u8").tolist()
                first = file.tell()
                starts = [first + offset for offset in offsets] or encaps.parse_fragments(file)[1]
            except struct.error as error:
                raise ValueError("the table of tiles is cut short") from error
        if not offsets and len(starts) > self._count:
            starts = [at for at in starts if self._read(at + 8, 5).startswith(_STREAM_STARTS)]
        size = self.path.stat().st_size
        ends = dict(pairwise([*sorted({*starts}), size]))
        return [(start, min(ends[start], size)) for start in starts]

    def _read(self, start: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(max(length, 0))


def _item(dataset: Any, *sequences: str) -> Any:
    """The first item of nested sequences, or an empty one."""
    for sequence in sequences:
        dataset = (dataset.get(sequence) or [{}])[0]
    return dataset
