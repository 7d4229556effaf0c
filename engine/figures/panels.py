"""A figure of captioned panels, for a talk or a paper."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from PIL import Image, ImageDraw, ImageFont, ImageOps

from engine.figures.captions import scale_bar
from engine.figures.drawing import encoded

_COLUMNS = 4
_GAP = 28
_LINE = 30
# Pillow's own font, the last resort, lacks most accented letters and signs.
_SYSTEM_FONTS = ("arial.ttf", "Arial.ttf", "DejaVuSans.ttf", "LiberationSans-Regular.ttf")

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


@dataclass(frozen=True)
class Panel:
    """A picture over lines of text, with an `inset` in its corner. It is `microns` wide."""

    SIDE: ClassVar[int] = 512

    lines: Sequence[str]
    picture: Image.Image | None = None
    inset: Image.Image | None = None
    microns: float | None = None


def figure_png(panels: Sequence[Panel]) -> bytes:
    """The panels in rows, on white."""
    side = Panel.SIDE
    pictures = [panel.picture and ImageOps.contain(panel.picture, (side, side)) for panel in panels]
    tallest = max((picture.height for picture in pictures if picture), default=0)
    step_x = side + _GAP
    step_y = tallest + _LINE * max(len(panel.lines) for panel in panels) + _GAP
    columns, rows = min(len(panels), _COLUMNS), math.ceil(len(panels) / _COLUMNS)
    figure = Image.new("RGB", (_GAP + columns * step_x, _GAP + rows * step_y), "white")
    pen, font = ImageDraw.Draw(figure), _font(20)
    for number, (panel, picture) in enumerate(zip(panels, pictures, strict=True)):
        left, top = _GAP + number % _COLUMNS * step_x, _GAP + number // _COLUMNS * step_y
        if picture:
            figure.paste(picture, (left, top))
            if panel.microns:
                share, length = scale_bar(panel.microns)
                x, y, bar = left + 14, top + picture.height - 14, share * picture.width
                pen.rectangle(
                    (x - 6, y - 34, x + max(bar, font.getlength(length)) + 6, y + 6), "white"
                )
                pen.rectangle((x, y - 4, x + bar - 1, y), "black")
                pen.text((x, y - 32), length, "black", font)
        if panel.inset:
            inset = ImageOps.expand(panel.inset, 2, "#404040")
            figure.paste(inset, (left + side - inset.width, top + tallest - inset.height))
        for row, line in enumerate(panel.lines):
            place = (left, top + tallest + 6 + row * _LINE)
            pen.text(place, _shortened(line, font, side), "#606060" if row else "black", font)
    return encoded(figure, "PNG")


def _font(size: int) -> _Font:
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _shortened(text: str, font: _Font, width: int) -> str:
    text = " ".join(text.split())[:200]
    while font.getlength(text) > width:
        text = f"{text[:-2]}…"
    return text
