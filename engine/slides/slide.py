"""An open slide, read in level-0 pixels whatever its format and pyramid."""

import weakref
from pathlib import Path
from typing import Self

import numpy as np

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.geometry import Region, placement, whole_region
from engine.limits import MAX_QUERY_PIXELS
from engine.slides.pyramid import Pyramid
from engine.slides.source import PLAUSIBLE_MPP, Source


class Slide:
    """A slide's pixels as sRGB, white where there are none. Reads are thread-safe."""

    def __init__(self, path: Path, source: Source) -> None:
        self.path = path
        self.name = source.name
        """What errors call it: its path, and its scene if it is one of several."""
        self._close = weakref.finalize(self, source.close)
        self._close.atexit = False  # Another thread may still be reading then.
        self._pyramid = Pyramid(source)
        self.width, self.height = source.levels[0].width, source.levels[0].height
        self.origin = source.origin
        """Where the scanned area starts, in level-0 pixels. QuPath counts from here."""
        self.warnings = source.warnings
        """What was wrong with the file. It grows as damaged tiles are met."""
        self.mpp = source.mpp
        """Microns a level-0 pixel, if the file states a plausible value."""
        if self.mpp is not None and not PLAUSIBLE_MPP[0] <= self.mpp <= PLAUSIBLE_MPP[1]:
            self.warnings.append(
                f"The stated scale, {self.mpp:.4g} µm/px, is not a microscope's and is ignored."
            )
            self.mpp = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file now, and not when the last user lets go of the slide."""
        self._close()

    def read(self, x: float, y: float, size: tuple[int, int], downsample: float) -> Pixels:
        """The upright `size` (width, height) image whose top-left corner is level 0's `x`, `y`."""
        return self._render(np.array([[downsample, 0, x], [0, downsample, y], [0, 0, 1]]), size)

    def read_region(self, region: Region, size: tuple[int, int]) -> Pixels:
        """The `size` (width, height) image that lies on `region`."""
        return self._render(placement(region, size), size)

    def thumbnail(self, longest_side: int) -> Pixels:
        """All of level 0, with its longer side shrunk or enlarged to `longest_side`."""
        zoom = longest_side / max(self.width, self.height)
        size = max(round(self.width * zoom), 1), max(round(self.height * zoom), 1)
        whole = whole_region(self.width, self.height)
        return self.read_region(whole, size)

    def _render(self, matrix: Array, size: tuple[int, int]) -> Pixels:
        width, height = int(size[0]), int(size[1])
        sized = min(width, height) > 0 and width * height <= MAX_QUERY_PIXELS
        if not (sized and np.isfinite(matrix).all()):
            raise SlideScoutError(
                f"That region of {self.path} cannot be read as {width:,} × {height:,} pixels. "
                f"Give a finite region and 1 to {MAX_QUERY_PIXELS:,} pixels."
            )
        return self._pyramid.render(matrix.astype(np.float64), (width, height))
