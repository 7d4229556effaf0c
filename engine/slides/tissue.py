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
# These are in pixels of the working image.
_GAP_REACH, _BROAD_REACH = 3, 16
_SMALLEST_PIECE = 80
_LARGEST_FILLED_HOLE = 900
_LEAST_COLOUR = 0.15
_FAINTEST_FILM, _OVER_FILM = 6, 3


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
    # The walls of fat cells are as faint as scratches, but fill a broad stretch.
    broad = masks.opened(masks.closed(seen.tissue(clean, faint=True), _GAP_REACH), _BROAD_REACH)
    mask = masks.closed(_without_film(seen.tissue(clean) | broad, seen, clean), _GAP_REACH) & clean
    mask = masks.without_holes(_without_dirt(masks.opened(mask, 1), seen), _LARGEST_FILLED_HOLE)
    return Tissue(masks.restored(mask, factor, overview.shape), overview, downsample)


def _overview_downsample(slide: Slide) -> float:
    """A power of two, as pyramids have, that leaves even a needle biopsy many pixels wide."""
    side = max(slide.width, slide.height)
    downsample = max(side / _OVERVIEW_SIDE, 1)
    downsample = min(downsample, max(_COARSEST_DOWNSAMPLE, side / (2 * _OVERVIEW_SIDE)))
    return 2.0 ** math.ceil(math.log2(downsample))


def _without_film(mask: Array, seen: Appearance, clean: Array) -> Array:
    """Where stain has been left all over the glass, tissue is what stands well out from that."""
    glass = (clean & ~masks.grown(mask, 2 * _GAP_REACH))[::4, ::4] > 0
    if glass.mean() < 0.1 or not mask.any():
        return mask
    low, high = np.percentile(seen.stain[::4, ::4][glass], (10, 90))
    floor = _OVER_FILM * high
    # An even tint is the light's, and a weak counterstain would go with the film.
    if high - low < _FAINTEST_FILM or np.median(seen.stain[mask > 0]) < 1.5 * floor:
        return mask
    return np.asarray(mask & masks.above(255 - masks.channel_range(seen.balanced)[0], 2 * floor))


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
