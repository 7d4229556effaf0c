"""Knowing a scan again after its file was written anew, as when its label image is stripped."""

import cv2
import numpy as np

from engine.arrays import Pixels

_SIDE = 256
_AGREEING = 0.9
"""Unrelated tissue, and neighbouring sections as they lie on their slides, are near zero."""


def shows_the_same(first: Pixels, second: Pixels) -> bool:
    """Whether two overviews agree in their fine texture, pixel for pixel."""
    textures = []
    for overview in (first, second):
        grey = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY).astype(np.float32)
        small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        band = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3)
        # Evened out, or a frame or a pen mark that two slides share would decide.
        textures.append((band / np.sqrt(cv2.GaussianBlur(band**2, (0, 0), 5) + 2)).ravel())
    one, other = textures
    return bool(one @ other > _AGREEING * np.linalg.norm(one) * np.linalg.norm(other))
