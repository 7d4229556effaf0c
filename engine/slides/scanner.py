"""Scanners' own formats, through OpenSlide."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import openslide

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, refusals
from engine.slides.source import Level, Source, Window, blank

_UNSTATED_TILE_SIDE = 256
_A_FEATURE = re.compile(
    r"(?i)unsupported(?! or missing| marker)|not supported|unrecognized|can't handle"
)


def count_scenes(path: Path, name: str) -> int:
    """OpenSlide shows a slide as one picture."""
    return 1


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open a slide that only OpenSlide reads."""
    if path.suffix.lower() == ".mrxs" and not openslide.OpenSlide.detect_format(path):
        raise SlideScoutError(
            f"{name} is a MIRAX slide whose data folder is missing or incomplete. "
            "Copy the folder of the same name beside it."
        )
    return ScannerSource(path, name)


class ScannerSource(Source):
    """A slide that OpenSlide reads."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._path = path
        self._handle = handle = self._open()
        self._downsamples = handle.level_downsamples
        self._properties = dict(handle.properties)
        self.levels = [Level(*size) for size in handle.level_dimensions]
        refusals.check_slide_size(name, *handle.dimensions)
        self.mpp = self._number("mpp-x") or None
        self.origin = int(self._number("bounds-x")), int(self._number("bounds-y"))
        with suppress(OSError, openslide.OpenSlideError):
            self.profile = handle.color_profile.tobytes() if handle.color_profile else None

    def read(self, level: int, window: Window) -> Pixels:
        pixels = self._try_to_read(level, window)
        return self._read_tile_by_tile(level, window) if pixels is None else pixels

    def drift(self, level: int, left: int, top: int) -> tuple[float, float]:
        x, y = self._location(level, left, top)
        return x / self._downsamples[level] - left, y / self._downsamples[level] - top

    def close(self) -> None:
        self._handle.close()

    def _open(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            self._refuse_feature(error)
            raise refusals.damaged(self.name, error) from error

    def _refuse_feature(self, error: openslide.OpenSlideError) -> None:
        if _A_FEATURE.search(str(error)):
            feature = f"a feature that is new to OpenSlide ({refusals.brief(error)})"
            raise refusals.unreadable(self.name, feature) from error

    def _number(self, name: str) -> float:
        return float(self._properties.get(f"openslide.{name}", 0))

    def _location(self, level: int, left: int, top: int) -> tuple[int, int]:
        """OpenSlide takes whole level-0 pixels, and divides them by its own downsample."""
        downsample = self._downsamples[level]
        return round(left * downsample), round(top * downsample)

    def _try_to_read(self, level: int, window: Window) -> Pixels | None:
        place, size = self._location(level, window.left, window.top), (window.width, window.height)
        # A handle fails for good after one bad tile, perhaps another thread's. The old one is
        # closed when the last thread lets go of it.
        with suppress(openslide.OpenSlideError):
            return colour.flatten(np.asarray(self._handle.read_region(place, level, size)))
        handle = self._open()
        try:
            image = handle.read_region(place, level, size)
        except openslide.OpenSlideError as error:
            self._handle = self._open()
            self._refuse_feature(error)
            return None
        self._handle = handle
        return colour.flatten(np.asarray(image))

    def _read_tile_by_tile(self, level: int, window: Window) -> Pixels:
        tile_width, tile_height = (
            int(self._number(f"level[{level}].tile-{side}")) or _UNSTATED_TILE_SIDE
            for side in ("width", "height")
        )
        pixels = blank(window.width, window.height)
        for tile, part in window.split(tile_width, tile_height):
            piece = self._try_to_read(level, part)
            if piece is None:
                self.note_damage(level, tile)
            else:
                pixels[part.within(window)] = piece
        return pixels
