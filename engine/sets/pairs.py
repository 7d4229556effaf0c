"""Pairs of one spot and its altered self, from which the projection learns what to ignore."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np

from engine.arrays import Array
from engine.encoders.interfaces import DenseEncoder
from engine.geometry import Region, placement, transform_points
from engine.sets.anchors import DenseVectors
from engine.slides.alterations import alter
from engine.sets.pooling import pool_image
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue

_SIDE = 224
_INSET = 24
_FEWEST_VIEWS, _MOST_VIEWS = 4, 12
_ANCHORS_A_VIEW = 150


def sample_differences(
    slide: Slide,
    tissue: Tissue,
    encoder: DenseEncoder,
    dense: DenseVectors,
    content_id: str,
    *,
    one_view: bool = False,
) -> Array:
    """How anchors change when turned, mirrored, rescaled, recoloured and compressed.

    One half of each pair is an anchor that was just encoded. The slide's content is the seed.
    """
    views = int(np.clip(len(dense.places) // _ANCHORS_A_VIEW, _FEWEST_VIEWS, _MOST_VIEWS))
    generators = np.random.default_rng(int(content_id[:16], 16)).spawn(1 if one_view else views)
    with ThreadPoolExecutor(2) as pool:
        parts = pool.map(partial(_view_differences, slide, tissue, encoder, dense), generators)
        return np.concatenate(list(parts)).astype(np.float16)


def _view_differences(
    slide: Slide,
    tissue: Tissue,
    encoder: DenseEncoder,
    dense: DenseVectors,
    rng: np.random.Generator,
) -> Array:
    x, y, downsample = (float(value) for value in dense.places[rng.integers(len(dense.places))])
    # Rungs are an octave apart, so a query is never more than half an octave from one.
    side = _SIDE * downsample * 2 ** rng.uniform(-0.5, 0.5)
    view = Region(x, y, side, side, rng.uniform(-180, 180), bool(rng.integers(2)))
    to_slide = placement(view, (_SIDE, _SIDE))
    points = transform_points(np.linalg.inv(to_slide), dense.places[:, :2])
    seen = np.all((points > _INSET) & (points < _SIDE - _INSET), axis=1)
    seen &= dense.places[:, 2] == downsample
    on_tissue = cv2.warpAffine(
        tissue.mask.astype(np.uint8),
        to_slide[:2] / tissue.downsample,
        (_SIDE, _SIDE),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
    )
    pixels = alter(slide.read_region(view, (_SIDE, _SIDE)), rng)
    return pool_image(encoder, pixels, on_tissue, points[seen], alone=False) - dense.pooled[seen]
