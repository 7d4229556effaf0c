"""Sizing, marking and encoding pictures."""

import base64
import io
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from engine.geometry import Region

SAME_TISSUE = "#00e676"
SIMILAR_TISSUE = "#ffc400"

_SMOOTHING = 3
"""Pillow draws jagged lines, so outlines are drawn this many times too large and then shrunk."""
_SMALLEST_OUTLINE = 0.05


def outline_colour(same_tissue: bool) -> str:
    """The colour that a hit is outlined in."""
    return SAME_TISSUE if same_tissue else SIMILAR_TISSUE


def fitted(width: float, height: float, side: int) -> tuple[int, int]:
    """That shape in whole pixels, `side` long."""
    zoom = side / max(width, height)
    return max(1, round(width * zoom)), max(1, round(height * zoom))


def outlined(
    overview: Image.Image, slide_size: tuple[int, int], region: Region, colour: str, side: int
) -> Image.Image:
    """A slide's overview with a region outlined, and ringed if it would be too small to see."""
    width, height = fitted(*slide_size, side)
    picture = overview.resize((width * _SMOOTHING, height * _SMOOTHING))
    corners = np.array(region.corners) * np.divide(picture.size, slide_size)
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


def data_url(content: bytes, kind: Literal["jpeg", "png", "svg+xml"]) -> str:
    """An address that holds a small picture itself."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
