"""Pairs of one spot and its altered self, from which the projection learns what to ignore."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np

from engine.arrays import Array
from engine.encoders.interfaces import DenseEncoder
from engine.geometry import Region, placement, transform_points
from engine.sets.encoding import Section
from engine.sets.pooling import pool_image
from engine.slides.alterations import alter

_SIDE = 224
_INSET = 24
_FEWEST_CROPS, _MOST_CROPS = 4, 12
_ANCHORS_A_CROP = 150


def sample_differences(
    section: Section, encoder: DenseEncoder, places: Array, pooled: Array, *, few: bool = False
) -> Array:
    """How anchors change when turned, mirrored, rescaled, recoloured and compressed.

    One half of each pair is an anchor that was just encoded. The slide's content is the seed.
    """
    seed = int(section.record.content_id[:16], 16)
    crops = int(np.clip(len(places) // _ANCHORS_A_CROP, _FEWEST_CROPS, _MOST_CROPS))
    generators = np.random.default_rng(seed).spawn(1 if few else crops)
    with ThreadPoolExecutor(2) as pool:
        parts = pool.map(partial(_crop_differences, section, encoder, places, pooled), generators)
        return np.concatenate(list(parts)).astype(np.float16)


def _crop_differences(
    section: Section, encoder: DenseEncoder, places: Array, pooled: Array, rng: np.random.Generator
) -> Array:
    slide, tissue = section.slide, section.tissue
    x, y, downsample = (float(value) for value in places[rng.integers(len(places))])
    # Levels are an octave apart, so a query is never more than half an octave from one.
    side = _SIDE * downsample * 2 ** rng.uniform(-0.5, 0.5)
    crop = Region(x, y, side, side, rng.uniform(-180, 180), bool(rng.integers(2)))
    to_slide = placement(crop, (_SIDE, _SIDE))
    points = transform_points(np.linalg.inv(to_slide), places[:, :2])
    seen = np.all((points > _INSET) & (points < _SIDE - _INSET), axis=1)
    seen &= places[:, 2] == downsample
    on_tissue = cv2.warpAffine(
        tissue.mask.astype(np.uint8),
        to_slide[:2] / tissue.downsample,
        (_SIDE, _SIDE),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
    )
    pixels = alter(slide.read_region(crop, (_SIDE, _SIDE)), rng)
    return pool_image(encoder, pixels, on_tissue, points[seen], alone=False) - pooled[seen]
