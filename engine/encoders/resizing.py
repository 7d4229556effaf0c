"""Bringing images to the size that a model takes."""

import cv2
import numpy as np

from engine.arrays import Array


def resize_windows(images: Array, side: int, centre_crop: float) -> Array:
    """Resize uint8 (n, h, w, 3) so that the middle `centre_crop` of each fills `side` squared."""
    full = round(side / centre_crop)
    if images.shape[1:3] != (full, full):
        shrinking = min(images.shape[1:3]) >= full
        method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
        images = np.stack([cv2.resize(i, (full, full), interpolation=method) for i in images])
    middle = slice((full - side) // 2, (full + side) // 2)
    return np.ascontiguousarray(images[:, middle, middle])
