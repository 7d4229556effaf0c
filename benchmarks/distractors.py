"""Generated slides whose vectors follow a real archive's distribution, to search among."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from engine.arrays import Array, unit_rows
from engine.index.shards import Loader, Shard, total_rows
from engine.index.vector_index import VectorIndex
from engine.records.sets import Member
from engine.sets.kind import SlideVectors
from engine.sets.opened import Members, OpenSet, SetFiles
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


class PaddedFiles(SetFiles):
    """A set's real vectors and its distractors, indexed in a folder outside the archive."""

    def __init__(self, real: OpenSet, imitation: Imitation, folder: Path) -> None:
        super().__init__(real.store, real.embedding_set)
        self._imitation, self._generated = imitation, VectorFiles(folder / "vectors")
        load = self._generate if "similar" in real.kind.roles else imitation.load
        self.index = VectorIndex(folder, load)

    def read(self, key: str) -> SlideVectors:
        if not key.startswith(PREFIX):
            return super().read(key)
        read = self._generated.read
        return SlideVectors(read(key, "places"), lambda rows: unit_rows(read(key, "anchors", rows)))

    def _generate(self, key: str) -> tuple[Array, Array]:
        """Leave files too, so that a search pays for a distractor what it does for a real slide."""
        vectors, places = self._imitation.load(key)
        folder = self._generated.folder / key
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "anchors.npy", vectors.astype(np.float16))
        np.save(folder / "places.npy", places)
        return vectors, places


class Padding:
    """Makes sets of an archive's slides followed by distractors. The archive is only read."""

    def __init__(self, real: Mapping[str, OpenSet]) -> None:
        self.real = real
        self.imitations = {
            name: Imitation(one.shards, one.files.read_whole) for name, one in real.items()
        }

    def slides_for(self, anchors: int) -> int:
        """How many distractors bring the archive to that many anchors."""
        shards = self.real["anchors"].shards
        return max(0, int(np.ceil((anchors / total_rows(shards) - 1) * len(shards))))

    def padded(self, distractors: int, keypoint_share: float, folder: Path) -> dict[str, OpenSet]:
        """A distractor has as many anchors as its model, and that share of its keypoints."""
        shares = {"anchors": 1.0, "keypoints": keypoint_share}
        return {name: self._pad(name, distractors, shares[name], folder / name) for name in shares}

    def _pad(self, name: str, distractors: int, share: float, folder: Path) -> OpenSet:
        real, imitation = self.real[name], self.imitations[name]
        slides, members = dict(real.snapshot.slides), dict(real.members.source)
        for number in range(distractors):
            key, model = f"{PREFIX}{number}", number % len(real.slides)
            imitation.counts[key] = round(share * real.shards[model].count)
            # It keeps its model's file, so a false match costs a real check against pixels.
            slides[key] = replace(real.slides[model], slide_id=key, patient=key, generated=True)
            members[key] = Member(key, key, imitation.counts[key])
        snapshot, files = (
            replace(real.snapshot, slides=slides),
            PaddedFiles(real, imitation, folder),
        )
        return OpenSet(real.store, snapshot, real.embedding_set.name, files, Members(members))


def _spread(deviations: Array) -> Array:
    """The matrix that gives standard normal rows the covariance of these."""
    covariance = deviations.T.astype(np.float64) @ deviations / max(1, len(deviations))
    return np.linalg.cholesky(covariance + 1e-6 * np.eye(len(covariance))).T.astype(np.float32)
