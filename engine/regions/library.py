"""One region set as a search sees it: its slides, vectors and indexes."""

import threading
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from engine.arrays import Array, unit_rows
from engine.errors import SlideScoutError
from engine.index.shards import Shard
from engine.index.vector_index import VectorIndex
from engine.records import REGION_METHODS, EmbeddingSet
from engine.regions.ladder import ASSUMED_MPP, ladder
from engine.regions.projection import Projection
from engine.regions.upkeep import load_projection, refit_if_due
from engine.store.catalog import DEFAULT_REGION_SET, Snapshot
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
        return self._projection.apply(self._files.read(self._key, "pooled", rows))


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


class RegionLibrary:
    """A region set at one moment. A slide is known by its position in `slides`."""

    def __init__(self, store: Store, snapshot: Snapshot, name: str, vectors: SetVectors) -> None:
        self.store = store
        self.snapshot = snapshot
        self.embedding_set = snapshot.sets[name]
        self.vectors = vectors
        members = snapshot.members[name].values()
        self.slides = tuple(snapshot.slides[member.slide_id] for member in members)
        self.positions = {slide.slide_id: position for position, slide in enumerate(self.slides)}
        self.anchor_shards = tuple(Shard(member.key, member.count) for member in members)
        self.keypoint_shards = tuple(Shard(member.key, member.keypoints) for member in members)
        self.anchor_counts = np.array([member.count for member in members])

    @cached_property
    def finest_common_mpp(self) -> float:
        """The finest scale that most slides have. Small images have finer ones than the set's."""
        sample = self.slides[:: len(self.slides) // 200 + 1]
        finest = sorted(
            ladder(slide.width, slide.height, slide.mpp, self.embedding_set.mpp)[0]
            * (slide.mpp or ASSUMED_MPP)
            for slide in sample
        )
        return finest[min(len(finest) * 3 // 4, len(finest) - 1)]

    def anchors(self, position: int) -> Anchors:
        """One slide's anchors."""
        return self.vectors.anchors(self.anchor_shards[position].key)

    def indexes(self) -> dict[str, tuple[VectorIndex, tuple[Shard, ...]]]:
        """Each of the set's indexes, by what it holds, with its shards."""
        indexes = {"anchors": (self.vectors.anchor_index, self.anchor_shards)}
        if self.embedding_set.method == "dense":
            indexes["keypoints"] = (self.vectors.keypoint_index, self.keypoint_shards)
        return indexes

    def update_indexes(self) -> None:
        """Take new slides into the FAISS files. Search is right without this, only slower."""
        for index, shards in self.indexes().values():
            index.update(shards)


class Libraries:
    """The current library of each region set, made again only when the archive changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._current: dict[str, RegionLibrary] = {}
        self._making = threading.Lock()

    def get(self, name: str | None = None) -> RegionLibrary:
        """The library of the named set, or of the archive's default."""
        with self._making:
            snapshot = self._store.catalog.snapshot()
            embedding_set = region_set(snapshot, name, self._store.folder)
            name = embedding_set.name
            if embedding_set.method == "dense" and embedding_set.projection is None:
                # The first indexing run is still under way, or was stopped.
                refit_if_due(self._store, name)
                snapshot = self._store.catalog.snapshot()
                embedding_set = snapshot.sets[name]
            before = self._current.get(name)
            if before is None or before.snapshot is not snapshot:
                reusable = before and before.embedding_set.projection == embedding_set.projection
                vectors = before.vectors if before and reusable else None
                self._current[name] = RegionLibrary(
                    self._store, snapshot, name, vectors or SetVectors(self._store, embedding_set)
                )
            return self._current[name]


def region_set(snapshot: Snapshot, name: str | None, folder: Path) -> EmbeddingSet:
    """The set that `name` stands for: a set's name, a method, or None for the default."""
    filled = [
        known
        for known in snapshot.sets.values()
        if known.method in REGION_METHODS and snapshot.members[known.name]
    ]
    if not filled:
        raise SlideScoutError(
            f"{folder} has no slides with pixels to search. Add some with `slidescout index`."
        )
    filled.sort(key=lambda known: known.name != snapshot.settings.get(DEFAULT_REGION_SET))
    for known in filled:
        if name in (None, known.name, known.method):
            return known
    raise SlideScoutError(
        f"{folder} has no region set {name!r}. Choose one of "
        f"{', '.join(known.name for known in filled)}, or add it with `slidescout index`."
    )
