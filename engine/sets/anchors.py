"""Anchors, the method `dense`: the encoder's feature map, pooled on a grid at every level.

Each tissue pixel is encoded once a level. Some anchors double as slide search's patches.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from engine.arrays import Array, Pixels, unit_rows
from engine.encoders.interfaces import DenseEncoder
from engine.encoders.loading import load_dense_encoder
from engine.progress import OnProgress
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.compaction import CodeProjection, compact, saves_room
from engine.sets.encoding import Encoded, Encoding, Section, TilePixels, TileShape
from engine.sets.grid import plan_anchors, points_on_tissue
from engine.sets.keypoints import keypoint_set
from engine.sets.kind import EmbeddedQuery, Kind, SlideVectors
from engine.sets.pairs import sample_differences
from engine.sets.pooling import REACH, pool_grid, pool_image, window_weights
from engine.sets.projection import Projection
from engine.sets.refitting import refit_if_due
from engine.sets.scales import levels_of, working_mpp
from engine.slides.query import Query, resized, shrunk_size
from engine.store.folder import Store
from engine.store.vectors import ArrayName, VectorFiles

if TYPE_CHECKING:
    from engine.sets.opened import OpenSet

_PATCH_SIDE = 120
_FEWEST_PATCHES, _MOST_PATCHES = 12, 4000
_LARGE_SET_ANCHORS = 300_000
_CLOSEST_POINTS, _MOST_POINTS = 40, 36


class Anchors(Kind):
    """Finds similar tissue and similar slides. Keypoints locate for it."""

    method = "dense"
    roles = ("similar", "slide")
    arrays = ("places", "bag", "bag_boxes")
    learns = True

    def partner(self, chosen: EmbeddingSet) -> EmbeddingSet:
        return keypoint_set(chosen.mpp)

    def load(self, chosen: EmbeddingSet) -> None:
        _network(chosen)

    def encoder(
        self, store: Store, chosen: EmbeddingSet, slide: SlideRecord
    ) -> Callable[[Section], Encoding]:
        return partial(AnchorEncoding, chosen)

    def settle(self, store: Store, chosen: EmbeddingSet) -> None:
        refit_if_due(store, chosen.name, chosen.fitted_on)

    def stored(self, files: VectorFiles, key: str) -> tuple[ArrayName, ...]:
        if files.has(key, "anchors"):
            return (*self.arrays, "anchors")
        if files.has(key, "codes"):
            return (*self.arrays, "pairs", "codes", "basis")
        return (*self.arrays, "pairs", "pooled")

    def read(self, files: VectorFiles, key: str, projection: Projection | None) -> SlideVectors:
        assert projection is not None
        name: ArrayName = "pooled"
        project: Callable[[Array], Array] = projection.unscaled
        if files.has(key, "anchors"):  # Of a set that format 1 made final.
            name, project = "anchors", unit_rows
        elif files.has(key, "codes"):
            name, project = "codes", CodeProjection(projection, files.read(key, "basis")).unscaled
        places = files.read(key, "places")
        return SlideVectors(places, lambda rows: project(files.read(key, name, rows)))

    def embed(self, opened: "OpenSet", query: Query, shrink: float) -> EmbeddedQuery:
        assert opened.projection is not None
        size = shrunk_size(query.size, shrink)
        pixels, usable = resized(query.pixels, size), resized(query.usable, size)
        tissue = resized(query.tissue.astype(np.uint8) * 255, size).astype(np.float32) / 255
        # What is not tissue or glass would bleed into the features beside it.
        pixels = np.where(usable[..., None], pixels, np.uint8(240))

        spacing = max(_CLOSEST_POINTS, math.sqrt(tissue.sum() / _MOST_POINTS))
        points = points_on_tissue(tissue, spacing, round(spacing))
        pooled = pool_image(_network(opened.embedding_set), pixels, tissue, points, alone=True)
        # A frozen set has kept no lengths, and the query must compare with it.
        frozen, projection = opened.embedding_set.frozen, opened.projection
        vectors = projection.apply(pooled) if frozen else projection.unscaled(pooled)
        return EmbeddedQuery(shrink, points * shrink, vectors)

    def embed_patch(self, chosen: EmbeddingSet, image: Pixels) -> Array:
        zoom = min(1.0, 2 * REACH / min(image.shape[:2]))
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        centre, everywhere = np.array([image.shape[1::-1]]) / 2, np.ones(image.shape[:2], bool)
        return pool_image(_network(chosen), image, everywhere, centre, alone=True)[0]


class AnchorEncoding(Encoding):
    """Sums from neighbouring tiles add up, so no pixel is encoded twice for an anchor's sake."""

    def __init__(self, chosen: EmbeddingSet, section: Section) -> None:
        self._set, self._section, self._network = chosen, section, _network(chosen)
        self.levels = levels_of(section.record, chosen.mpp)
        self.shape = TileShape(self._network.cell, self._network.tile, self._network.margin)
        self.on_gpu = self._network.on_gpu
        self._grids: dict[float, tuple[Array, Array, Array]] = {}
        """For each level, its grid's x and y, and each point's row among the anchors or -1."""
        places = np.empty((0, 3), np.float32)
        for level in self.levels:
            xs, ys, kept = plan_anchors(section.slide, section.tissue, level, chosen.stride)
            numbers = len(places) + np.cumsum(kept).reshape(kept.shape) - 1
            self._grids[level] = xs, ys, np.where(kept, numbers, -1)
            rows, columns = np.nonzero(kept)
            found = np.column_stack([xs[columns], ys[rows], np.ones(len(rows))]) * level
            places = np.concatenate([places, found.astype(np.float32)])
        self._places = places
        self._sums = np.zeros((len(places), self._network.width), np.float32)
        self._weights = np.zeros(len(places), np.float32)

    def read(self, tile: TilePixels) -> Callable[[], None]:
        cell, (rows, columns), (left, top) = tile.cell, tile.on_tissue.shape, tile.corner
        spare = math.ceil(self._network.margin / cell)
        trim, (height, width) = tile.margin - spare * cell, tile.grown.shape[:2]
        features = self._network.feature_map(tile.grown[trim : height - trim, trim : width - trim])
        xs, ys, numbers = self._grids[tile.downsample]
        near_x = slice(*np.searchsorted(xs, [left - REACH, left + columns * cell + REACH]))
        near_y = slice(*np.searchsorted(ys, [top - REACH, top + rows * cell + REACH]))
        sums, weights = pool_grid(
            features[spare:, spare:][:rows, :columns],
            tile.on_tissue.astype(np.float32),
            window_weights(ys[near_y], top, rows, cell),
            window_weights(xs[near_x], left, columns, cell),
        )
        numbers = numbers[near_y, near_x]
        kept = numbers >= 0

        def add() -> None:
            self._sums[numbers[kept]] += sums[kept]
            self._weights[numbers[kept]] += weights[kept]

        return add

    @cached_property
    def pooled(self) -> Array:
        """The anchors, once every tile has been read."""
        self._sums /= np.maximum(self._weights, 1e-6)[:, None]
        return self._sums.astype(np.float16)

    def finish(self, on_progress: OnProgress) -> Encoded:
        places, pooled, patches = self._places, self.pooled, self._patch_rows()
        # Among very many small images, more pairs would cost more than the images and add nothing.
        few = self._set.fitted_on >= _LARGE_SET_ANCHORS and not saves_room(pooled)
        pairs = sample_differences(self._section, self._network, places, pooled, few=few)
        arrays: dict[ArrayName, Array] = {
            "places": places,
            "pairs": pairs,
            "bag": pooled[patches],
            "bag_boxes": places[patches] * np.array([1, 1, _PATCH_SIDE], np.float32),
        }
        if saves_room(pooled):
            compacted = compact(pooled, pairs)
            arrays |= {"codes": compacted.codes, "basis": compacted.basis}
        else:
            arrays["pooled"] = pooled
        return Encoded(arrays, len(places))

    def _patch_rows(self) -> Array:
        """Anchors far enough apart to serve as patches, at the set's scale if it has enough."""
        places, stride = self._places, self._set.stride
        levels, wanted = np.unique(places[:, 2]), self._set.mpp / working_mpp(self._section.record)
        for level in levels[: np.argmin(np.abs(np.log(levels / wanted))) + 1][::-1]:
            rows = np.flatnonzero(places[:, 2] == level)
            if len(rows) >= _FEWEST_PATCHES:
                break
        if len(rows) < 16 * _FEWEST_PATCHES:
            return rows
        step = max(round(_PATCH_SIDE / stride), int(np.ceil(np.sqrt(len(rows) / _MOST_PATCHES))))
        points = places[rows, :2]
        on_grid = np.rint((points - points[0]) / (stride * level)).astype(int) % step == 0
        return rows[on_grid.all(axis=1)]


def _network(chosen: EmbeddingSet) -> DenseEncoder:
    return load_dense_encoder(chosen.encoder, chosen.weights_path)
