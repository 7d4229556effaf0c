"""Slides as the baselines see them: mosaics of patches, and barcodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.vq import kmeans, vq

from engine.arrays import Array, unit_rows
from engine.learning.bags import sample_rows
from engine.records.slides import SlideRecord

_CLUSTERS = 9
_CENTRES = 20
_MOST_PATCHES = 2000


@dataclass(frozen=True)
class Case:
    """One slide. `read` gives its bag and, if known, its patches' boxes; neither is kept."""

    slide: SlideRecord
    label: str
    read: Callable[[], tuple[Array, Array | None]]
    seed: int = 0

    @cached_property
    def mean(self) -> Array:
        """The direction of the bag's mean."""
        return unit_rows(self.read()[0].mean(axis=0, dtype=np.float32))

    @cached_property
    def mosaic_codes(self) -> Array:
        """The barcodes of Yottixel's mosaic, which SISH uses too."""
        return barcodes(self._mosaic(0.05))

    @cached_property
    def mosaic_vectors(self) -> Array:
        """RetCCL's mosaic, as unit vectors."""
        return unit_rows(self._mosaic(0.2))

    @cached_property
    def centre_codes(self) -> Array:
        """The barcodes of HSHR's cluster centres."""
        rng = np.random.default_rng(self.seed)
        patches = sample_rows(self.read()[0], _MOST_PATCHES, rng).astype(np.float32)
        return barcodes(_centres(patches, _CENTRES, rng))

    def _mosaic(self, share: float) -> Array:
        """Cluster by look, then keep a share of each cluster, spread over the slide if possible."""
        rng = np.random.default_rng(self.seed)
        bag, boxes = self.read()
        rows = sample_rows(np.arange(len(bag)), _MOST_PATCHES, rng)
        patches = bag[rows].astype(np.float32)
        places = patches if boxes is None else boxes[rows, :2].astype(np.float32)
        clusters = vq(patches, _centres(patches, _CLUSTERS, rng))[0]
        kept = []
        for cluster in np.unique(clusters):
            members = np.flatnonzero(clusters == cluster)
            centres = _centres(places[members], max(1, int(share * len(members))), rng)
            kept.append(members[np.unique(vq(centres, places[members])[0])])
        return patches[np.concatenate(kept)]


Ranker = Callable[[Case, Array, int], Sequence[int]]
"""Takes a query, which of the bank's cases are allowed, and k. Gives their rows, best first."""


@dataclass(frozen=True)
class Pool:
    """The patches of all a bank's cases, end to end, and the row of the case that owns each."""

    patches: Array
    owners: Array

    @classmethod
    def of(cls, parts: Sequence[Array]) -> "Pool":
        """Join each case's patches."""
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return cls(np.concatenate(parts), owners)

    def among(self, allowed: Array) -> "Pool":
        """Only the patches of the allowed cases."""
        kept = allowed[self.owners]
        return Pool(self.patches[kept], self.owners[kept])


def barcodes(features: Array) -> Array:
    """One bit for each pair of consecutive features, set where the value falls, in 64-bit words."""
    falls = np.diff(features, axis=1) < 0
    padded = np.pad(falls, ((0, 0), (0, -falls.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)


def hamming(first: Array, second: Array) -> Array:
    """The distance from each of the `first` barcodes to each of the `second`."""
    distances = np.zeros((len(first), len(second)), np.int32)
    for word in range(first.shape[1]):
        distances += np.bitwise_count(first[:, word, None] ^ second[:, word])
    return distances


def _centres(points: Array, count: int, rng: np.random.Generator) -> Array:
    if len(points) <= count:
        return points
    if count == 1:
        return points.mean(axis=0, keepdims=True)
    # SciPy's stopping rule is absolute, and features come at any scale.
    still = 1e-3 * float(points.std()) + 1e-9
    return np.asarray(kmeans(points, sample_rows(points, count, rng), thresh=still)[0])
