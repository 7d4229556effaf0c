"""PNG, JPEG and the other formats that are decoded whole, through Pillow."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, formats, refusals
from engine.slides.source import MemorySource, Source

# Pillow's other decoders are for formats that no microscope writes; one starts Ghostscript.
_FORMATS = ("PNG", "JPEG", "JPEG2000", "WEBP", "BMP", "GIF", "PPM", "AVIF")
_MICRONS_AN_INCH = 25_400


def count_scenes(path: Path, name: str) -> int:
    """Further frames of a photo are previews and depth maps."""
    return 1


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Decode an image file."""
    with path.open("rb") as file:
        return open_plain(file, name)


def open_plain(file: BinaryIO, name: str) -> MemorySource:
    """Decode an image from a file that stands at its start."""
    decoders: tuple[str, ...] = _FORMATS
    if formats.by_signature(file) is formats.HEIC:
        with refusals.needing("pillow-heif", name, formats.HEIC.title):
            import pillow_heif
        pillow_heif.register_heif_opener()
        decoders = ("HEIF", "AVIF")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(file, formats=decoders)
    except Image.DecompressionBombError as error:
        raise refusals.too_large_to_decode(name) from error
    except UnidentifiedImageError as error:
        if "HEIF" in decoders:
            raise refusals.damaged(name, "its header is incomplete") from error
        raise SlideScoutError(
            f"{name} is not a slide or an image in a known format, or its start is damaged. "
            "Copy it again, or save it as PNG, JPEG or TIFF."
        ) from error
    except (OSError, ValueError) as error:
        raise refusals.damaged(name, error) from error
    dots_an_inch = float(image.info.get("dpi", (0, 0))[0])
    mpp = _MICRONS_AN_INCH / dots_an_inch if dots_an_inch > 0 else None
    return MemorySource(from_pillow(image, name), name, mpp)


def read_whole(source: Source) -> Pixels:
    """All of level 0 as sRGB, unless it is too large for that."""
    level = source.levels[0]
    refusals.check_decodable(source.name, level.width, level.height)
    return colour.to_srgb(source.read(0, level.whole), source.profile)


def from_pillow(image: Image.Image, name: str) -> Pixels:
    """An image in any of Pillow's modes, upright and in sRGB."""
    refusals.check_decodable(name, *image.size)
    try:
        image.load()
        if image.getexif():
            image = ImageOps.exif_transpose(image)
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError) as error:
        raise refusals.damaged(name, error) from error
    profile = image.info.get("icc_profile")
    if image.mode == "CMYK":
        return colour.from_cmyk(np.asarray(image), profile)
    if not image.mode.startswith(("I", "F")):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return colour.to_srgb(from_array(np.array(image), name), profile)


def from_array(samples: Array, name: str) -> Pixels:
    """A grey, RGB or RGBA array of any depth as 8-bit RGB."""
    if samples.ndim == 2:
        samples = samples[..., None]
    if samples.ndim != 3 or not 1 <= samples.shape[2] <= 4 or samples.dtype.kind not in "buif":
        raise SlideScoutError(
            f"{name} is an array of {samples.dtype} shaped {samples.shape}. "
            "Give numbers shaped (height, width) or (height, width, 1 to 4)."
        )
    refusals.check_decodable(name, samples.shape[1], samples.shape[0])
    samples = colour.to_bytes(samples, colour.white_level(samples))
    return colour.flatten(np.ascontiguousarray(samples))
