"""A region set's stored vectors, and the indexes over them."""

from functools import cached_property, lru_cache

import numpy as np

from engine.arrays import Array, unit_rows
from engine.index.vector_index import VectorIndex
from engine.records.slides import EmbeddingSet
from engine.sets.compaction import CodeProjection
from engine.sets.projection import Projection
from engine.sets.refitting import load_projection
from engine.store.folder import Store
from engine.store.vectors import VectorFiles


class Anchors:
    """A slide's anchors. `places` holds each one's level-0 x, y and its rung's downsample."""

    def __init__(self, files: VectorFiles, key: str, projection: Projection | None) -> None:
        self._files, self._key, self._projection = files, key, projection
        self.places = files.read(key, "places")

    @cached_property
    def rungs(self) -> Array:
        """The downsamples at which the slide has anchors, finest first."""
        return np.unique(self.places[:, 2])

    @property
    def vectors(self) -> Array:
        """Every anchor's unit vector."""
        return self.vectors_at(None)

    def vectors_at(self, rows: Array | None) -> Array:
        """The unit vectors of some anchors, without reading the others."""
        if self._projection is None or self._files.has(self._key, "anchors"):
            return unit_rows(self._files.read(self._key, "anchors", rows))
        if self._code_projection is not None:
            return self._code_projection.apply(self._files.read(self._key, "codes", rows))
        return self._projection.apply(self._files.read(self._key, "pooled", rows))

    @cached_property
    def _code_projection(self) -> CodeProjection | None:
        if self._projection is None or not self._files.has(self._key, "codes"):
            return None
        return CodeProjection(self._projection, self._files.read(self._key, "basis"))


class SetVectors:
    """A set's vector files and FAISS indexes under one projection. It outlives added slides."""

    def __init__(self, store: Store, embedding_set: EmbeddingSet) -> None:
        self._files = store.vectors
        self.projection: Projection | None = None
        if embedding_set.projection is not None:
            self.projection = load_projection(store, embedding_set)
        cache = store.cache_folder(embedding_set.name)
        self.anchor_index = VectorIndex(
            cache / (embedding_set.projection or "anchors"),
            self.read_anchors,
            paper_graph=embedding_set.method == "urica",
        )
        self.keypoint_index = VectorIndex(cache / "keypoints", self.read_keypoints)
        self.anchors = lru_cache(256)(self._open_anchors)

    def read_anchors(self, key: str) -> tuple[Array, Array]:
        """A member's anchor vectors and places."""
        anchors = self._open_anchors(key)
        return anchors.vectors, anchors.places

    def read_keypoints(self, key: str) -> tuple[Array, Array]:
        """A member's keypoint vectors and frames."""
        return unit_rows(self._files.read(key, "keypoints")), self._files.read(key, "frames")

    def _open_anchors(self, key: str) -> Anchors:
        return Anchors(self._files, key, self.projection)
