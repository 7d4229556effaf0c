"""Where a slide holds tissue."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.slides.slide import Slide


@dataclass(frozen=True)
class Tissue:
    """A mask and a picture of all of level 0. Each of their pixels is `downsample` a side."""

    mask: Array
    overview: Pixels
    downsample: float


def detect_tissue(slide: Slide) -> Tissue:
    """Find the tissue, with no settings."""
    downsample = 2.0 ** max(math.ceil(math.log2(max(slide.width, slide.height) / 2600)), 0)
    size = math.ceil(slide.width / downsample), math.ceil(slide.height / downsample)
    overview = slide.read(0, 0, size, downsample)
    saturation = cv2.blur(cv2.cvtColor(overview, cv2.COLOR_RGB2HSV)[..., 1], (5, 5))
    mask = cv2.morphologyEx((saturation > 15).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9)))
    return Tissue(mask > 0, overview, downsample)
