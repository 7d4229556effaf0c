"""Small operations on masks. A mask here is uint8, 0 or 255, which is what OpenCV is quick on."""

import math

import cv2
import numpy as np

from engine.arrays import Array, Pixels


def above(values: Array, threshold: float) -> Array:
    """The mask of the bytes that exceed `threshold`."""
    return cv2.threshold(values, threshold, 255, cv2.THRESH_BINARY)[1]


def grown(mask: Array, reach: int) -> Array:
    """The mask, `reach` pixels larger on every side."""
    return cv2.dilate(mask, _square(reach))


def shrunk(mask: Array, reach: int) -> Array:
    """The mask, `reach` pixels smaller on every side but the image's own."""
    return cv2.erode(mask, _square(reach))


def closed(mask: Array, reach: int) -> Array:
    """The mask with gaps of up to twice `reach` bridged."""
    return shrunk(grown(mask, reach), reach)


def opened(mask: Array, reach: int) -> Array:
    """The mask without parts that are up to twice `reach` wide."""
    return grown(shrunk(mask, reach), reach)


def without_specks(mask: Array, area: float) -> Array:
    """The mask without its parts of under `area` pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    return chosen_parts(labels, stats[:, cv2.CC_STAT_AREA] >= area)


def without_holes(mask: Array, area: float) -> Array:
    """The mask with its holes of under `area` pixels filled."""
    return ~without_specks(~mask, area) if mask.any() else mask


def chosen_parts(labels: Array, chosen: Array) -> Array:
    """The mask of the labelled parts for which `chosen` is true. Label 0 never is."""
    values = chosen.astype(np.uint8) * 255
    values[0] = 0
    return values.take(labels)


def channel_range(pixels: Pixels) -> tuple[Array, Array]:
    """The darkest and the brightest channel of each pixel."""
    red, green, blue = cv2.split(pixels)
    return cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)


def reduced(image: Array, longest_side: int) -> tuple[Array, int]:
    """The image shrunk by the least whole factor that fits `longest_side`, and that factor."""
    height, width = image.shape[:2]
    factor = math.ceil(max(width, height) / longest_side)
    if factor == 1:
        return image, 1
    if height % factor or width % factor:
        image = cv2.copyMakeBorder(
            image, 0, -height % factor, 0, -width % factor, cv2.BORDER_REPLICATE
        )
    size = image.shape[1] // factor, image.shape[0] // factor
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), factor


def restored(mask: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """A mask of a `reduced` image as booleans of the original's `shape`."""
    large = cv2.resize(mask, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    return large[: shape[0], : shape[1]] > 0


def _square(reach: int) -> Array:
    return np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
