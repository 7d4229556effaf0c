"""A query image, made ready for search."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.geometry import Region, has_area
from engine.records.regions import Box
from engine.slides.screenshots import tissue_pixels, usable_pixels
from engine.slides.slide import Slide

_SMALLEST_SIDE = 32
_LONGEST_SIDE = 2048
_REGION_SIDE = 1024


@dataclass(frozen=True)
class Query:
    """`pixels` may be smaller than the `given_size` (width, height); `mpp` refers to `pixels`.

    `usable` leaves out borders and drawings, and `tissue` leaves out glass as well.
    """

    pixels: Pixels
    grey: Array
    usable: Array
    tissue: Array
    mpp: float | None
    given_size: tuple[int, int]

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of `pixels`."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def side(self) -> float:
        """The side of a square with the area of `pixels`."""
        return math.sqrt(math.prod(self.size))

    @property
    def shrink(self) -> float:
        """Pixels of the image as given, to one of `pixels`."""
        return self.given_size[0] / self.size[0]

    def crop(self, box: Box) -> "Query":
        """A box of `pixels` as a query of its own."""
        cut = box_slices(box)
        layers = self.pixels[cut], self.grey[cut], self.usable[cut], self.tissue[cut]
        return Query(*layers, self.mpp, box[2:])


def box_slices(box: Box) -> tuple[slice, slice]:
    """The rows and columns of a box."""
    left, top, width, height = box
    return slice(top, top + height), slice(left, left + width)


def prepare_query(image: Pixels, name: str, mpp: float | None, drawn: Array | None = None) -> Query:
    """Find the tissue in an image, within any `drawn` mask, or say why it cannot be sought."""
    height, width = image.shape[:2]
    if min(width, height) < _SMALLEST_SIDE:
        raise SlideScoutError(
            f"{name}: {width} × {height} px is too small to search for. Use 128 px a side or more."
        )
    shrink = max(1.0, max(width, height) / _LONGEST_SIDE)
    pixels = resized(image, shrunk_size((width, height), shrink))
    usable = usable_pixels(pixels)
    tissue = tissue_pixels(pixels, usable)
    if drawn is not None:
        tissue = tissue & resized(drawn, (pixels.shape[1], pixels.shape[0]))
    if not tissue.any():
        raise SlideScoutError(f"{name}: the image is blank. Choose a view that shows tissue.")
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return Query(pixels, grey, usable, tissue, mpp and mpp * shrink, (width, height))


def region_image(slide: Slide, region: Region) -> Pixels:
    """A region's pixels, at a size that suits a query."""
    size = region_size(region)
    corners = np.array(region.corners)
    if np.any(corners.max(axis=0) <= 0) or np.any(
        corners.min(axis=0) >= (slide.width, slide.height)
    ):
        raise SlideScoutError(
            f"The region at ({region.x:.0f}, {region.y:.0f}) lies outside {slide.path.name}, which "
            f"is {slide.width:,} × {slide.height:,} px. Check that it was drawn on this slide."
        )
    return slide.read_region(region, size)


def region_size(region: Region) -> tuple[int, int]:
    """The width and height at which a region is read as a query."""
    sides = (region.width, region.height)
    if not has_area(region):
        raise SlideScoutError(f"{region} is no rectangle. Give it a width and height above zero.")
    shrink = min(max(1.0, max(sides) / _REGION_SIDE), min(sides) / _SMALLEST_SIDE)
    return shrunk_size(sides, max(shrink, max(sides) / 8192))


def shrunk_size(size: tuple[float, float], shrink: float) -> tuple[int, int]:
    """A width and height divided by `shrink`, in whole pixels."""
    return max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink))


def resized(image: Array, size: tuple[int, int]) -> Array:
    """An image or a boolean mask at `size` (width, height), without aliasing."""
    if image.shape[1::-1] == size:
        return image
    if image.dtype == bool:
        return resized(image.astype(np.uint8) * 255, size) > 127
    shrinking = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
