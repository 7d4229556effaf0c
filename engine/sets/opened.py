"""One region set as a search sees it: its slides, vectors and indexes."""

from functools import cached_property

import numpy as np

from engine.index.shards import Shard
from engine.index.vector_index import VectorIndex
from engine.sets.scales import ladder, working_mpp
from engine.regions.set_vectors import Anchors, SetVectors
from engine.store.folder import Store
from engine.store.snapshot import Snapshot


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
            * working_mpp(slide)
            for slide in sample
        )
        return finest[min(len(finest) * 3 // 4, len(finest) - 1)]

    @cached_property
    def mostly_unscaled(self) -> bool:
        """Whether most slides state no scale, so that `finest_common_mpp` is only a guess."""
        return 2 * sum(slide.mpp is None for slide in self.slides) > len(self.slides)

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
