"""Scanners' own formats, through OpenSlide."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import openslide
from PIL import Image

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, dicom, refusals
from engine.slides.parts import slide_parts
from engine.slides.source import Level, Source, Window, blank

_UNSTATED_TILE_SIDE = 256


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
        is_dicom = self._properties["openslide.vendor"] == "dicom"
        if is_dicom and (cut := next(filter(dicom.is_cut_short, slide_parts(path)), None)):
            raise refusals.damaged(name, f"{cut.name} ends before its last tile")
        self._hides_ycbcr = is_dicom and dicom.hides_ycbcr(path)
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
            if "compression" in str(error).lower() or "transfer syntax" in str(error).lower():
                raise SlideScoutError(
                    f"{self.name} cannot be decoded ({error}). {refusals.CONVERT}"
                ) from error
            raise refusals.damaged(self.name, error) from error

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
            return self._to_rgb(self._handle.read_region(place, level, size))
        handle = self._open()
        try:
            image = handle.read_region(place, level, size)
        except openslide.OpenSlideError:
            self._handle = self._open()
            return None
        self._handle = handle
        return self._to_rgb(image)

    def _to_rgb(self, image: Image.Image) -> Pixels:
        samples = np.asarray(image)
        if self._hides_ycbcr:
            rgb = cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
            samples = np.dstack([rgb, samples[..., 3]])
        return colour.flatten(samples)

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
