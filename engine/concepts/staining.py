"""How each cell of a picture is stained, and how much of it is nuclei. The encoder says little."""

import cv2
import numpy as np

from engine.arrays import Array, Pixels

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 8) / 255)
_PALEST_TISSUE = 0.25
_BLUER_THAN, _DARKER_THAN = (0.4, 0.5, 0.6, 0.7), (0.2, 0.35, 0.5, 0.8)
STAINING_WIDTH = 6 + len(_BLUER_THAN) + len(_DARKER_THAN)


def staining(pixels: Pixels, cell: int) -> Array:
    """Means over each cell's tissue, so that a lumen beside it changes nothing."""
    red, green, blue = cv2.split(cv2.LUT(np.ascontiguousarray(pixels), _DENSITY))
    # Haematoxylin takes away red light, and eosin hardly any.
    blueness = (red + 0.03) / (green.clip(0) + 0.03)
    nuclei = cv2.absdiff(cv2.GaussianBlur(red, (0, 0), 1), cv2.GaussianBlur(red, (0, 0), 3))
    layers = [
        *(red, green, blue, blueness, (blue + 0.03) / (green.clip(0) + 0.03), nuclei),
        *(blueness > limit for limit in _BLUER_THAN),
        *(red > limit for limit in _DARKER_THAN),
    ]
    tissue = (green > _PALEST_TISSUE).astype(np.float32)

    def mean(layer: Array) -> Array:
        size = pixels.shape[1] // cell, pixels.shape[0] // cell
        return cv2.resize(layer, size, interpolation=cv2.INTER_AREA)

    return np.dstack([mean(layer * tissue) for layer in layers]) / (mean(tissue) + 0.05)[..., None]
