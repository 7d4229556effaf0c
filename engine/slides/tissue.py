"""Where a slide holds tissue."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.slides import masks
from engine.slides.appearance import Appearance, measure
from engine.slides.ink import ink_mask
from engine.slides.slide import Slide

_OVERVIEW_SIDE = 2800
_COARSEST_DOWNSAMPLE = 32
_WORKING_SIDE = 1400
# These three are in pixels of the working image.
_GAP_REACH = 3
_SMALLEST_PIECE = 80
_LARGEST_FILLED_HOLE = 900
_LEAST_COLOUR = 0.15


@dataclass(frozen=True)
class Tissue:
    """A mask and a picture of all of level 0. Each of their pixels is `downsample` a side."""

    mask: Array
    overview: Pixels
    downsample: float


def detect_tissue(slide: Slide) -> Tissue:
    """Find the tissue, with no settings. Pen, glass, large holes and dark borders are left out."""
    downsample = _overview_downsample(slide)
    size = math.ceil(slide.width / downsample), math.ceil(slide.height / downsample)
    overview = slide.read(0, 0, size, downsample)
    pixels, factor = masks.reduced(overview, max(_WORKING_SIDE, math.ceil(max(size) / 2)))
    everywhere = np.full(pixels.shape[:2], 255, np.uint8)
    seen = measure(pixels, everywhere)
    clean = ~ink_mask(seen)
    mask = masks.closed(seen.tissue(clean), _GAP_REACH) & clean
    mask = masks.without_holes(_without_dirt(masks.opened(mask, 1), seen), _LARGEST_FILLED_HOLE)
    return Tissue(masks.restored(mask, factor, overview.shape), overview, downsample)


def _overview_downsample(slide: Slide) -> float:
    """A power of two, as pyramids have, that leaves even a needle biopsy many pixels wide."""
    side = max(slide.width, slide.height)
    downsample = max(side / _OVERVIEW_SIDE, 1)
    downsample = min(downsample, max(_COARSEST_DOWNSAMPLE, side / (2 * _OVERVIEW_SIDE)))
    return 2.0 ** math.ceil(math.log2(downsample))


def _without_dirt(mask: Array, seen: Appearance) -> Array:
    """Drop specks and, beside stained tissue, colourless things: dust, bubbles, coverslip edges."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    areas = stats[:, cv2.CC_STAT_AREA]
    inside = mask > 0
    parts = labels[inside]
    stain = np.bincount(parts, seen.stain[inside], count)
    shade = np.bincount(parts, ~masks.channel_range(seen.balanced)[0][inside], count)
    kept = areas >= min(_SMALLEST_PIECE, mask.size / 100)
    stained = kept & (stain > _LEAST_COLOUR * shade)
    return masks.chosen_parts(labels, stained if stained.any() else kept)
