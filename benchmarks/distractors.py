"""Generated slides whose vectors follow a real archive's distribution, to search among."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from engine.regions.set_vectors import Anchors, SetVectors
from scipy.cluster.vq import kmeans2, vq

from engine.arrays import Array, unit_rows
from engine.index.shards import Loader, Shard, total_rows
from engine.index.vector_index import VectorIndex
from engine.records.sets import Member
from engine.sets.opened import OpenSet
from engine.store.vectors import VectorFiles

COMPONENTS = 32
FITTED_ROWS = 30_000
PREFIX = "distractor-"


class Imitation:
    """A Gaussian mixture fitted to real shards.

    Distractor n imitates real shard n modulo their number: each of its rows has a real row's
    payload, and a new vector from that row's component. So distractors cluster as slides do.
    """

    def __init__(self, shards: Sequence[Shard], load: Loader) -> None:
        self._load_real = load
        real = [load(shard.key) for shard in shards]
        vectors = np.concatenate([vectors for vectors, _ in real])
        vectors = vectors[:: len(vectors) // FITTED_ROWS + 1]
        self._means, labels = kmeans2(vectors, COMPONENTS, minit="++", seed=0)
        self._spreads = [
            _spread(vectors[labels == component] - mean)
            for component, mean in enumerate(self._means)
        ]
        self._templates = [(vq(vectors, self._means)[0], payload) for vectors, payload in real]
        self.counts: dict[str, int] = {}

    def load(self, key: str) -> tuple[Array, Array]:
        """A real shard, or a distractor, which is the same every time."""
        if not key.startswith(PREFIX):
            return self._load_real(key)
        number, count = int(key.removeprefix(PREFIX)), self.counts[key]
        components, payload = self._templates[number % len(self._templates)]
        random = np.random.default_rng(number)
        rows = random.choice(len(components), count, replace=count > len(components))
        rows = rows[np.argsort(components[rows])]
        vectors = random.standard_normal((count, self._means.shape[1]), np.float32)
        present, starts = np.unique(components[rows], return_index=True)
        for component, part in zip(present, np.split(vectors, starts[1:]), strict=False):
            part[:] = self._means[component] + part @ self._spreads[component]
        return unit_rows(vectors), payload[rows]


class PaddedVectors(SetVectors):
    """A set's real vectors and its distractors, indexed in a folder outside the archive."""

    def __init__(
        self, real: OpenSet, anchors: Imitation, keypoints: Imitation, folder: Path
    ) -> None:
        self._imitation = anchors
        self._generated = VectorFiles(folder / "vectors")
        super().__init__(real.store, real.embedding_set)
        self.anchor_index = VectorIndex(folder / "anchors", self._generate_anchors)
        self.keypoint_index = VectorIndex(folder / "keypoints", keypoints.load)

    def _open_anchors(self, key: str) -> Anchors:
        if key.startswith(PREFIX):
            return Anchors(self._generated, key, None)
        return super()._open_anchors(key)

    def _generate_anchors(self, key: str) -> tuple[Array, Array]:
        """Leave files too, so that a search pays for a distractor what it does for a real slide."""
        vectors, places = self._imitation.load(key)
        folder = self._generated.folder / key
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "anchors.npy", vectors.astype(np.float16))
        np.save(folder / "places.npy", places)
        return vectors, places


class Padding:
    """Makes open_sets of an archive's slides followed by distractors. The archive is only read."""

    def __init__(self, real: OpenSet) -> None:
        self.real = real
        self.anchors = Imitation(real.shards, real.vectors.read_anchors)
        self.keypoints = Imitation(real.keypoint_shards, real.vectors.read_keypoints)

    def slides_for(self, anchors: int) -> int:
        """How many distractors bring the archive to that many anchors."""
        have = total_rows(self.real.shards)
        return max(0, int(np.ceil((anchors / have - 1) * len(self.real.slides))))

    def searched(self, distractors: int, keypoint_share: float, folder: Path) -> OpenSet:
        """A distractor has as many anchors as its model, and that share of its keypoints."""
        real, name = self.real, self.real.embedding_set.name
        slides, members = dict(real.snapshot.slides), dict(real.snapshot.members[name])
        for number in range(distractors):
            key, model = f"{PREFIX}{number}", number % len(real.slides)
            anchors = self.anchors.counts[key] = real.shards[model].count
            keypoints = round(keypoint_share * real.keypoint_shards[model].count)
            self.keypoints.counts[key] = keypoints
            # It keeps its model's file, so a false match costs a real check against pixels.
            slides[key] = replace(real.slides[model], slide_id=key, patient=key, generated=True)
            members[key] = Member(key, key, anchors, keypoints)
        snapshot = replace(real.snapshot, slides=slides, members={name: members})
        vectors = PaddedVectors(real, self.anchors, self.keypoints, folder)
        return OpenSet(real.store, snapshot, name, vectors)


def _spread(deviations: Array) -> Array:
    """The matrix that gives standard normal rows the covariance of these."""
    covariance = deviations.T.astype(np.float64) @ deviations / max(1, len(deviations))
    return np.linalg.cholesky(covariance + 1e-6 * np.eye(len(covariance))).T.astype(np.float32)
