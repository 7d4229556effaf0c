"""A query's anchors, at the scale that suits the archive."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from engine.arrays import Array
from engine.encoders.loading import load_dense_encoder
from engine.sets.opened import RegionLibrary
from engine.sets.pooling import anchor_axis, pool_image
from engine.slides.query import Query, resized, shrunk_size

_MOST_PIXELS = 560**2
_FEWEST_PIXELS = 104**2
_CLOSEST_POINTS = 40
_MOST_POINTS = 36


@dataclass(frozen=True)
class QueryView:
    """The query at `shrink` of its pixels to one: anchor `points` in its pixels, and `vectors`."""

    shrink: float
    points: Array
    vectors: Array


def shrink_for_scale(query: Query, query_mpp: float, finest_mpp: float) -> float:
    """The shrink that puts a query of known scale on the finest rung that is quick to encode."""
    area = math.prod(query.size)
    shrink = finest_mpp / query_mpp
    while area / shrink**2 > _MOST_PIXELS:
        shrink *= 2
    return shrink


def shrinks_for_unknown_scale(query: Query) -> list[float]:
    """Shrinks an octave apart, so that one of them is near some rung of the archive."""
    area = math.prod(query.size)
    shrinks = [max(1.0, math.sqrt(area / _MOST_PIXELS))]
    while area / (2 * shrinks[-1]) ** 2 >= _FEWEST_PIXELS:
        shrinks.append(2 * shrinks[-1])
    return shrinks


def embed_view(library: RegionLibrary, query: Query, shrink: float) -> QueryView:
    """Encode the query once at this shrink, and pool anchors on its tissue."""
    embedding_set, projection = library.embedding_set, library.vectors.projection
    if projection is None:
        raise ValueError(f"{embedding_set.name} is not a dense set")
    encoder = load_dense_encoder(embedding_set.encoder, embedding_set.weights_path)
    size = shrunk_size(query.size, shrink)
    pixels, usable = resized(query.pixels, size), resized(query.usable, size)
    tissue = resized(query.tissue.astype(np.uint8) * 255, size).astype(np.float32) / 255
    # What is not tissue or glass would bleed into the features beside it.
    pixels = np.where(usable[..., None], pixels, np.uint8(240))

    spacing = max(_CLOSEST_POINTS, math.sqrt(tissue.sum() / _MOST_POINTS))
    xs, ys = np.meshgrid(anchor_axis(size[0], spacing), anchor_axis(size[1], spacing))
    share = cv2.blur(tissue, (round(spacing),) * 2)[ys.astype(int), xs.astype(int)]
    kept = share >= min(0.4, share.max())
    points = np.column_stack([xs[kept], ys[kept]])
    pooled = pool_image(encoder, pixels, tissue, points, alone=True)
    return QueryView(shrink, points * shrink, projection.apply(pooled))
