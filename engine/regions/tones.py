"""How pale tissue is, and how blue. The encoder is taught to overlook both, as labs differ in them.

Beyond what labs differ by, they tell fat and mucin from tissue that only has their grain.
"""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.sets.opened import OpenSet
from engine.slides.images import load_image
from engine.slides.query import resized, shrunk_size

UNKNOWN = np.full(2, np.nan)

_BETWEEN_LABS, _WEIGHT, _MOST = 0.6, 4.0, 1.2
_LONGEST_SIDE, _DIMMEST_GLASS = 512, 225
_PROBES = (np.indices((3, 3)).reshape(2, -1).T - 1) / 3


def tone_on(searched: OpenSet, position: int, points: Array, level: float) -> Array:
    """The tone of the anchors at some level-0 points of a slide, from its thumbnail."""
    slide = searched.slides[position]
    densities = _thumbnail(searched.store.previews_of(slide)[0]) if slide.has_pixels else None
    if densities is None or not len(points):
        return UNKNOWN
    zoom = densities.shape[1] / slide.width
    return _tone(densities, points * zoom, searched.embedding_set.stride * level * zoom)


def tone_in(pixels: Pixels, points: Array, side: float) -> Array:
    """The same of squares of that `side` in a picture. A grey one has no hue."""
    zoom = min(1.0, 3 / side)
    small = resized(pixels, shrunk_size((pixels.shape[1], pixels.shape[0]), 1 / zoom))
    tone = _tone(_densities(small), points * zoom, side * zoom)
    return tone if np.ptp(small, axis=2).max() > 2 else np.array([tone[0], np.nan])


def clashes(tones: Array, wanted: Array) -> Array:
    """What to add to each place's squared distance from each wanted tone: mostly nothing."""
    gaps = np.sqrt(np.nansum((tones[:, None] - wanted) ** 2, axis=2))
    return np.asarray(np.minimum(_WEIGHT * (gaps - _BETWEEN_LABS).clip(0) ** 2, _MOST))


def _tone(densities: Array, points: Array, side: float) -> Array:
    xs, ys = (points[:, None] + side * _PROBES).reshape(-1, 2).astype(int).T
    height, width = densities.shape[:2]
    probed = densities[ys.clip(0, height - 1), xs.clip(0, width - 1)]
    red, green, blue = probed.mean(axis=0) / 100
    # The floors keep the noise of what is nearly glass from counting.
    return np.log([(red + green + blue) / 3 + 0.05, ((red + 0.03) / (green + 0.03)) ** 2])


def _thumbnail(path: Path) -> Array | None:
    return _thumbnail_as_of(path, path.stat().st_mtime_ns) if path.exists() else None


@lru_cache(128)
def _thumbnail_as_of(path: Path, stamp: int) -> Array:
    pixels = load_image(path)
    size = pixels.shape[1], pixels.shape[0]
    return _densities(resized(pixels, shrunk_size(size, max(1, max(size) / _LONGEST_SIDE))))


def _densities(pixels: Pixels) -> Array:
    """Optical densities against the image's own glass, in hundredths."""
    glass = np.percentile(pixels[::4, ::4], 98, axis=(0, 1)).clip(_DIMMEST_GLASS)
    table = (100 * np.log(glass / np.arange(256).clip(1)[:, None])).clip(0, 255)
    return np.asarray(cv2.LUT(np.ascontiguousarray(pixels), table.round().astype(np.uint8)[None]))
