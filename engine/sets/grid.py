"""Where anchors lie: on a square grid, wherever there is tissue."""

import cv2
import numpy as np

from engine.arrays import Array
from engine.sets.pooling import anchor_axis
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue

_LEAST_TISSUE, _LEAST_TISSUE_IN_QUERY = 0.25, 0.4
_JUDGED_SIDE = 60


def plan_anchors(
    slide: Slide, tissue: Tissue, downsample: float, stride: int
) -> tuple[Array, Array, Array]:
    """The grid's x and y in that scale's pixels, and which of its points (row, column) to keep."""
    xs, ys = (anchor_axis(side / downsample, stride) for side in (slide.width, slide.height))
    judged = max(_JUDGED_SIDE, stride) * downsample
    share = tissue_share(tissue, xs * downsample, ys * downsample, judged)
    # Even a speck of tissue gets one anchor.
    return xs, ys, share >= min(_LEAST_TISSUE, share.max())


def points_on_tissue(tissue: Array, spacing: float, side: int) -> Array:
    """The points of a grid over a picture's `tissue` whose squares of `side` hold enough of it."""
    xs, ys = np.meshgrid(*(anchor_axis(length, spacing) for length in tissue.shape[::-1]))
    share = cv2.blur(tissue, (side, side))[ys.astype(int), xs.astype(int)]
    kept = share >= min(_LEAST_TISSUE_IN_QUERY, share.max())
    return np.column_stack([xs[kept], ys[kept]])


def tissue_share(tissue: Tissue, xs: Array, ys: Array, side: float) -> Array:
    """The share of tissue in a square of `side` round each point of a grid, in level-0 pixels."""
    table = cv2.integral(tissue.mask.astype(np.uint8))

    def edges(centres: Array, limit: int) -> tuple[Array, Array]:
        low = np.clip(np.floor((centres - side / 2) / tissue.downsample), 0, limit - 1)
        high = np.clip(np.ceil((centres + side / 2) / tissue.downsample), low + 1, limit)
        return low.astype(int), high.astype(int)

    left, right = edges(xs, tissue.mask.shape[1])
    top, bottom = edges(ys, tissue.mask.shape[0])
    bands = table[bottom] - table[top]
    return (bands[:, right] - bands[:, left]) / np.outer(bottom - top, right - left).astype("f4")
