"""Which pixels of a query show the slide, and which of those show tissue."""

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.slides import masks
from engine.slides.appearance import is_dark_field, measure
from engine.slides.borders import lit_field, viewport
from engine.slides.overlays import overlay_mask

_OVERLAY_SIDE = 1024
_TISSUE_SIDE = 512
# In pixels of the image as reduced to that side.
_GAP_REACH = 6
_SMALLEST_PIECE = 60
_LARGEST_FILLED_HOLE = 2000


def usable_pixels(pixels: Pixels) -> Array:
    """False on borders, toolbars, scale bars, arrows and outside an eyepiece's field; else True."""
    small, factor = masks.reduced(pixels, _OVERLAY_SIDE)
    darkest, brightest = masks.channel_range(small)
    inside = viewport(darkest, brightest)
    usable = np.zeros(small.shape[:2], np.uint8)
    if is_dark_field(small[inside]):
        usable[inside] = 255
    else:
        drawn = overlay_mask(darkest[inside], brightest[inside])
        usable[inside] = lit_field(brightest[inside]) & ~drawn
    return masks.restored(usable, factor, pixels.shape)


def tissue_pixels(pixels: Pixels, usable: Array) -> Array:
    """The tissue among the `usable` pixels; none in a blank image."""
    small, factor = masks.reduced(pixels, _TISSUE_SIDE)
    clear = masks.above(masks.reduced(usable.astype(np.uint8) * 255, _TISSUE_SIDE)[0], 254)
    clear = masks.shrunk(clear, 2)  # What is left out bleeds a little into its surroundings.
    if not cv2.countNonZero(clear):
        return np.zeros(usable.shape, bool)
    mask = masks.closed(measure(small, clear).tissue(clear), _GAP_REACH)
    mask = masks.without_specks(mask, _SMALLEST_PIECE)
    mask = masks.without_holes(mask, _LARGEST_FILLED_HOLE)
    return masks.restored(mask, factor, pixels.shape) & usable
