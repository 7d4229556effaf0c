"""Which pixels of a query show the slide, and which of those show tissue."""

import cv2
import numpy as np

from engine.arrays import Array, Pixels


def usable_pixels(pixels: Pixels) -> Array:
    """False on whatever is not the slide; True on tissue and glass."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) > 8


def tissue_pixels(pixels: Pixels, usable: Array) -> Array:
    """The tissue among the `usable` pixels."""
    return usable & (cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)[..., 1], (9, 9)) > 15)
