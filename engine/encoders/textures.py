"""Seeded, generated pictures from which 8-bit graphs learn the range of each layer's values."""

import cv2
import numpy as np

from engine.arrays import Array, Pixels

# Optical densities of haematoxylin, eosin and DAB.
_STAINS = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])


def stained_textures(count: int, height: int, width: int, seed: int) -> Array:
    """Draw tissue-like textures, pale to dark and fine to coarse: uint8 (n, height, width, 3)."""
    random = np.random.default_rng(seed)
    return np.stack([_stained_texture(random, (height, width)) for _ in range(count)])


def _stained_texture(random: np.random.Generator, shape: tuple[int, int]) -> Pixels:
    grain = 2 ** random.uniform(-0.7, 1.5)

    def noise(grains: float, stretch: float = 1.0) -> Array:
        white = random.standard_normal(shape, dtype=np.float32)
        smooth = cv2.GaussianBlur(white, (0, 0), grains * grain * stretch, sigmaY=grains * grain)
        return (smooth - smooth.mean()) / smooth.std()

    def blobs(grains: float, above: float | Array) -> Array:
        return 1 / (1 + np.exp(5 * (above - noise(grains))))

    tissue = blobs(8, above=-0.7) * blobs(1.5, above=-1.0)
    nuclei = blobs(1, above=1.0 + 0.5 * noise(6))
    fibres = np.maximum(1 + 0.35 * noise(1, stretch=random.uniform(1, 4)), 0)
    deposits = blobs(3, above=1.2) * (random.random() < 0.3)
    amounts = np.dstack([nuclei + 0.15, 0.5 * fibres, deposits]) * random.uniform(0.4, 1.8, 3)
    stains = np.abs(_STAINS + random.normal(0, 0.1, (3, 3)))
    light = random.uniform(225, 255) * np.exp(-(amounts * tissue[..., None]) @ stains)
    light += random.normal(0, random.uniform(0, 3), light.shape)
    return light.clip(0, 255).astype(np.uint8)
