"""Opening any file that is a TIFF: by OpenSlide where a vendor's layout needs it, else as TIFF."""

import logging
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import tifffile
from openslide import OpenSlide
from PIL import ExifTags, Image
from tifffile import COMPRESSION

from engine.errors import SlideScoutError
from engine.slides import refusals
from engine.slides.plain import from_pillow, read_whole
from engine.slides.scanner import ScannerSource
from engine.slides.scenes import numbered
from engine.slides.source import MemorySource, Source
from engine.slides.tiff import TiffSource
from engine.slides.tiff_scenes import find_scenes
from engine.slides.tiff_vendors import check_stitched
from engine.slides.tiled import DECODING_ERRORS

_PARSING_ERRORS = (
    *DECODING_ERRORS, ArithmeticError, AttributeError, KeyError, SyntaxError, TypeError,
    struct.error,
)  # fmt: skip
_PLAIN_LAYOUTS = (None, "generic-tiff", "aperio", "dicom")
_OPENSLIDE_CODECS = (
    COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.JPEG, COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE, COMPRESSION.PACKBITS, COMPRESSION.ZSTD,
)  # fmt: skip

# Without a handler, tifffile's remarks on a damaged file would be printed beside our one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def count_scenes(path: Path, name: str) -> int:
    """How many scenes the file holds."""
    if OpenSlide.detect_format(path) not in (*_PLAIN_LAYOUTS, "leica"):
        return 1
    with path.open("rb") as file, _parsed(file, name) as tiff:
        return len(find_scenes(tiff, name).scans)


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open one scene."""
    vendor = OpenSlide.detect_format(path)
    if not scene and vendor not in _PLAIN_LAYOUTS and _suits_openslide(path, name):
        # What it declines is read below, or refused there for the true cause.
        with suppress(SlideScoutError):
            return ScannerSource(path, name)
    with ExitStack() as unless_kept:
        source = open_tiff(unless_kept.enter_context(path.open("rb")), name, scene)
        if not isinstance(source, TiffSource):
            return source
        if source.is_sparse and not scene and vendor and _suits_openslide(path, name):
            with suppress(SlideScoutError):
                if vendor == "aperio":  # OpenSlide draws its missing tiles from a finer level.
                    return ScannerSource(path, name)
                # QuPath counts from OpenSlide's bounds, but opens OME-TIFF with Bio-Formats.
                if not source.is_ome:
                    with ScannerSource(path, name) as bounded:
                        source.origin = bounded.origin
        unless_kept.pop_all()
        return source


def open_tiff(file: BinaryIO, name: str, scene: int = 0) -> Source:
    """Open one scene with tifffile. Closing the source closes `file`."""
    with _parsed(file, name) as tiff:
        check_stitched(tiff, name)
        found = find_scenes(tiff, name)
        scan = numbered(found.scans, scene, name) if scene else found.largest
        source = TiffSource(scan, name, file)
        if tiff.series[0].kind != "ome" and "FileName=" in (tiff.ome_metadata or ""):
            source.warnings.append("The file is one of an OME set, and is read on its own.")
    source.warnings += found.warnings
    return source if source.orientation == 1 else _upright(source)


@contextmanager
def _parsed(file: BinaryIO, name: str) -> Iterator[tifffile.TiffFile]:
    try:
        # tifffile goes by the suffix, and would read a converted scan's offsets as Hamamatsu's.
        is_long = int.from_bytes(file.read(12)[4:], "little") < file.seek(0, os.SEEK_END)
        file.seek(0)
        flags: dict[str, Any] = {} if is_long else {"is_ndpi": False}
        tiff = tifffile.TiffFile(file, _multifile=False, **flags)
        tiff.filehandle.set_lock(True)
        yield tiff
    except _PARSING_ERRORS as error:
        raise refusals.damaged(name, error) from error


def _suits_openslide(path: Path, name: str) -> bool:
    """Not if it would lose depth, fail on the tiles, or take the first plane of a Leica stack."""
    with suppress(SlideScoutError), path.open("rb") as file, _parsed(file, name) as tiff:
        scan = find_scenes(tiff, name).largest
        is_stack = scan.planes * scan.page.imagedepth > 1 and (tiff.is_scn or tiff.is_svs)
        page = scan.page
        return page.compression in _OPENSLIDE_CODECS and page.bitspersample == 8 and not is_stack
    return True


def _upright(source: TiffSource) -> Source:
    """A camera's TIFF, turned as its orientation tag says."""
    image = Image.fromarray(read_whole(source))
    image.getexif()[ExifTags.Base.Orientation] = source.orientation
    upright = MemorySource(from_pillow(image, source.name), source.name, source.mpp)
    upright.warnings += source.warnings
    return upright
