"""Choosing the reader for a file."""

from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import openslide
from PIL import ExifTags, Image

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, formats, refusals, tiff
from engine.slides.plain import from_pillow, open_plain
from engine.slides.scanner import ScannerSource
from engine.slides.slide import Slide
from engine.slides.source import MemorySource, Source


def open_slide(path: Path) -> Slide:
    """Open a slide or a plain image; use the result as a context manager."""
    return Slide(path, open_file(path, str(path)))


def open_file(path: Path, name: str) -> Source:
    """Open a file, which errors call `name`, by its content."""
    if refusal := formats.unsupported(path):
        raise refusal
    if path.is_dir():
        raise SlideScoutError(f"{name} is a folder. Name a file in it.")
    try:
        with ExitStack() as unless_kept:
            file = unless_kept.enter_context(path.open("rb"))
            vendor = openslide.OpenSlide.detect_format(path)
            if vendor not in (None, "generic-tiff", "aperio"):
                return ScannerSource(path, name)
            if vendor is None and (refusal := formats.unrecognised(path)):
                raise refusal
            source = open_stream(file, name)
            if isinstance(source, tiff.TiffSource):
                if vendor == "aperio" and source.has_aperio_quirks:
                    return ScannerSource(path, name)
                unless_kept.pop_all()
            return source
    except OSError as error:
        raise refusals.inaccessible(name, error) from error


def open_stream(file: BinaryIO, name: str) -> Source:
    """Open a TIFF or a plain image from a file that stands at its start."""
    signature = file.read(4)
    file.seek(0)
    if not signature:
        raise refusals.damaged(name, "it is empty")
    if signature not in tiff.SIGNATURES:
        return open_plain(file, name)
    source = tiff.TiffSource(file, name)
    return source if source.orientation == 1 else _upright(source)


def read_whole(source: Source) -> Pixels:
    """All of level 0 as sRGB, unless it is too large for that."""
    level = source.levels[0]
    refusals.check_decodable(source.name, level.width, level.height)
    return colour.to_srgb(source.read(0, level.whole), source.profile)


def _upright(source: tiff.TiffSource) -> Source:
    """A camera's TIFF, turned as its orientation tag says."""
    image = Image.fromarray(read_whole(source))
    image.getexif()[ExifTags.Base.Orientation] = source.orientation
    upright = MemorySource(from_pillow(image, source.name), source.name, source.mpp)
    upright.warnings += source.warnings
    return upright
