"""Pictures of slides, made on the server."""

import base64
import io
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from engine.archive import Archive
from engine.dashboard import open_slides
from engine.geometry import Region, whole_region
from engine.records.slides import SlideInfo

_SMOOTHING = 3
"""Pillow draws jagged lines, so outlines are drawn this many times too large and then shrunk."""
_SMALLEST_OUTLINE = 0.05


def whole_slide(slide: SlideInfo) -> Region:
    """The region that covers all of level 0."""
    return whole_region(slide.width, slide.height)


def thumbnail(archive: Archive, slide_id: str, side: int) -> Image.Image:
    """The whole slide, at most `side` pixels long."""
    slide = archive.slide(slide_id)
    try:
        # Given the file itself, Pillow decodes only as much of it as the size needs.
        with Image.open(archive.pictures.thumbnail_path(slide_id)) as picture:
            picture.thumbnail((side, side))
            return picture.convert("RGB")
    except OSError:
        return crop(archive, slide_id, whole_slide(slide), side)


def crop(archive: Archive, slide_id: str, region: Region, side: int) -> Image.Image:
    """A region, turned upright and `side` pixels long, from a slide that is kept open."""
    with open_slides.reading(archive, slide_id) as slide:
        size = _fitted(region.width, region.height, side)
        return Image.fromarray(slide.read_region(region, size))


def locator(archive: Archive, slide_id: str, region: Region, colour: str, side: int) -> Image.Image:
    """The whole slide with a region outlined, and ringed if it would be too small to see."""
    slide = archive.slide(slide_id)
    width, height = _fitted(slide.width, slide.height, side)
    picture = thumbnail(archive, slide_id, side).resize((width * _SMOOTHING, height * _SMOOTHING))
    zoom = np.divide(picture.size, (slide.width, slide.height))
    corners = np.array(region.corners) * zoom
    # Going round again past the first corner closes the line with a proper joint.
    outline = [*corners, *corners[:2]]
    pen = ImageDraw.Draw(picture)
    reach = _SMALLEST_OUTLINE * max(picture.size)
    for ink, thickness in (("#202020", 7 * _SMOOTHING), (colour, 5 * _SMOOTHING)):
        pen.line([tuple(point) for point in outline], ink, thickness, joint="curve")
        if np.ptp(corners, axis=0).max() < reach:
            centre = tuple(corners.mean(axis=0))
            pen.circle(centre, 1.5 * reach + thickness / 2, outline=ink, width=thickness)
    return picture.reduce(_SMOOTHING)


def encoded(picture: Image.Image, kind: Literal["JPEG", "PNG"]) -> bytes:
    """The picture as a file's bytes."""
    file = io.BytesIO()
    picture.save(file, kind, quality=88, subsampling=0)
    return file.getvalue()


def data_url(content: bytes, kind: Literal["jpeg", "png"]) -> str:
    """An address that holds a small picture itself."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _fitted(width: float, height: float, side: int) -> tuple[int, int]:
    zoom = side / max(width, height)
    return max(1, round(width * zoom)), max(1, round(height * zoom))
