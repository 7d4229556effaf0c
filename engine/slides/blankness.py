"""Knowing a slide that shows nothing to search, as when its file is empty glass or is misread."""

import cv2
import numpy as np

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.slides.tissue import Tissue

_SIDE = 512
_RIM = np.ones((9, 9), np.uint8)
_FEWEST_PIXELS = 400
_BRIGHTEST_BLACK = 24
_WIDEST_ONE_COLOUR = 6
_CHECK = "Open it in the scanner's viewer. If that shows tissue, export it as an RGB TIFF."


class BlankSlideError(SlideScoutError):
    """The failure of such a slide, with a `picture` of how it was read."""

    picture: Pixels


def require_tissue(tissue: Tissue, name: str) -> None:
    """Refuse a slide that is all black, all one colour, or has no tissue."""
    if fault := _fault(tissue):
        error = BlankSlideError(f"{name}: {fault}. {_CHECK}")
        zoom = _SIDE / max(tissue.overview.shape)
        size = [max(round(side * zoom), 1) for side in tissue.overview.shape[1::-1]]
        error.picture = cv2.resize(tissue.overview, size, interpolation=cv2.INTER_AREA)
        raise error


def _fault(tissue: Tissue) -> str | None:
    # Without the rim, or the edge of the unscanned white would pass for detail.
    core = cv2.erode(tissue.mask.astype(np.uint8), _RIM) > 0
    smooth = cv2.blur(tissue.overview, (3, 3))
    seen = smooth[core] if core.sum() >= _FEWEST_PIXELS else smooth.reshape(-1, 3)
    low, high = np.percentile(seen[:: len(seen) // 2**18 + 1], (0.1, 99.9), axis=0)
    if high.max() <= _BRIGHTEST_BLACK:
        return "it reads as all black, and no tissue was found"
    if (high - low).max() <= _WIDEST_ONE_COLOUR:
        return "it reads as all one colour, and no tissue was found"
    return None if tissue.mask.any() else "no tissue was found"
