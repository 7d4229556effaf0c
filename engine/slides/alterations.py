"""What happens to tissue between a slide and someone's picture of it."""

import cv2
import numpy as np

from engine.arrays import Array, Pixels


def alter(image: Pixels, rng: np.random.Generator) -> Pixels:
    """The image with a random colour shift, blur and JPEG compression."""
    levels = np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.75, 1.35) * rng.uniform(0.85, 1.12, 3)
    curves = np.clip(255 * levels + rng.uniform(-12, 12, 3), 0, 255).astype(np.uint8)
    saturation = rng.uniform(0.7, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    recoloured = cv2.transform(cv2.LUT(image, curves[None]), mixing)
    blurred = cv2.GaussianBlur(recoloured, (0, 0), rng.uniform(0.3, 1.4))
    return compress(blurred, int(rng.integers(40, 91)))


def compress(image: Pixels, quality: int) -> Pixels:
    """The image after a round trip through JPEG."""
    _, encoded = cv2.imencode(".jpg", _swap_channels(image), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return _swap_channels(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)))


def _swap_channels(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
