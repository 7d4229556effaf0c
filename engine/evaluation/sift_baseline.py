"""Plain SIFT with a ratio test and RANSAC: what an engineer would try first.

It shares nothing with `dense`'s keypoints, so that it is an independent peer.
"""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from engine.arrays import Array, Pixels, unit_rows
from engine.geometry import nearest_region
from engine.index.shards import Shard
from engine.index.vector_index import VectorIndex
from engine.pictures import is_in_place, open_indexed
from engine.progress import OnProgress, Progress
from engine.records.regions import Hit, SlideFilter
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.slides.query import resized, shrunk_size
from engine.slides.slide import Slide

_TILE, _MARGIN = 1024, 64
_SMALLEST_KEYPOINT = 5
_RATIO = 0.85
_QUERY_KEYPOINTS = 1000
_QUERY_SIDE = 640
_SLIDES_FITTED = 5
_CONVINCING = 10
_NO_FEATURES = np.empty((0, 128), np.float32), np.empty((0, 3), np.float32)


class SiftBaseline:
    """Detected over 5 px at the set's scale, held in memory."""

    def __init__(self, searched: OpenSet, on_progress: OnProgress) -> None:
        self._searched = searched
        self._features: dict[str, tuple[Array, Array]] = {}
        for position, record in enumerate(searched.slides):
            on_progress(Progress(position / len(searched.slides), f"SIFT on {record.slide_id}"))
            downsample = searched.embedding_set.mpp / working_mpp(record)
            key = searched.shards[position].key
            if not is_in_place(searched.store, record):
                # Under a key of its own, so that the cached index does not outlast the absence.
                self._features[f"{key}-absent"] = _NO_FEATURES
                continue
            with open_indexed(searched.store, record) as slide:
                self._features[key] = _slide_features(slide, max(1.0, downsample))
        self._shards = tuple(Shard(key, len(rows)) for key, (rows, _) in self._features.items())
        folder = searched.store.cache_folder(searched.embedding_set.name) / "sift-baseline"
        self._index = VectorIndex(folder, self._features.__getitem__)
        self._index.update(self._shards)

    def __call__(
        self, image: Pixels, mpp: float | None, k: int, only: SlideFilter
    ) -> Sequence[Hit]:
        """Hits by their number of inliers. The mirror image is tried if the image fails."""
        size = image.shape[1], image.shape[0]
        shrink = self._searched.embedding_set.mpp / mpp if mpp else 1
        size = shrunk_size(size, max(1, shrink, max(size) / _QUERY_SIDE))
        grey = cv2.cvtColor(resized(image, size), cv2.COLOR_RGB2GRAY)
        allowed = self._searched.passing(only)
        hits = self._fit(grey, np.eye(3), allowed)
        if max((hit.score for hit in hits), default=0) < _CONVINCING:
            flip = np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]])
            hits += self._fit(grey[:, ::-1].copy(), flip, allowed)
        return sorted(hits, key=lambda hit: -hit.score)[:k]

    def _fit(self, grey: Array, before: Array, allowed: Array) -> list[Hit]:
        vectors, places = _features(grey)
        largest = np.argsort(-places[:, 2])[:_QUERY_KEYPOINTS]
        if len(largest) < 3:
            return []
        found = self._index.search(self._shards, vectors[largest], 2, allowed)
        distances = np.sqrt(np.maximum(1 - found.scores, 0))
        passed = distances[:, 0] < _RATIO * distances[:, 1]
        positions = found.shards[passed, 0]
        source, target = places[largest][passed, :2], found.payload[passed, 0, :2]
        hits = []
        votes = np.bincount(positions)
        for position in np.argsort(-votes)[: min(_SLIDES_FITTED, np.sum(votes >= 3))]:
            rows = positions == position
            affine, inliers = cv2.estimateAffinePartial2D(
                source[rows], target[rows], ransacReprojThreshold=12, maxIters=5000
            )
            if affine is not None and np.hypot(*affine[0, :2]) > 0.05:
                region = nearest_region(np.vstack([affine, [0, 0, 1]]) @ before, grey.shape[::-1])
                distinct = len(np.unique(target[rows][inliers.ravel() > 0], axis=0))
                hits.append(Hit(self._searched.slides[position].slide_id, region, float(distinct)))
        return hits


def _features(grey: Array) -> tuple[Array, Array]:
    """RootSIFT vectors, and each one's x, y and diameter."""
    found, descriptors = cv2.SIFT.create(enable_precise_upscale=True).detectAndCompute(grey, None)
    if not found:
        return _NO_FEATURES
    places = np.array([(p.pt[0] + 0.5, p.pt[1] + 0.5, p.size) for p in found], np.float32)
    return unit_rows(np.sqrt(descriptors)), places


def _slide_features(slide: Slide, downsample: float) -> tuple[Array, Array]:
    all_vectors, all_places = [], []
    width, height = shrunk_size((slide.width, slide.height), downsample)
    for left, top in itertools.product(range(0, width, _TILE), range(0, height, _TILE)):
        core = np.array([min(_TILE, width - left), min(_TILE, height - top)])
        x, y = (left - _MARGIN) * downsample, (top - _MARGIN) * downsample
        size = int(core[0]) + 2 * _MARGIN, int(core[1]) + 2 * _MARGIN
        grey = cv2.cvtColor(slide.read(x, y, size, downsample), cv2.COLOR_RGB2GRAY)
        vectors, places = _features(grey)
        kept = np.all((places[:, :2] >= _MARGIN) & (places[:, :2] < core + _MARGIN), axis=1)
        kept &= places[:, 2] > _SMALLEST_KEYPOINT
        all_vectors.append(vectors[kept])
        all_places.append((places[kept] * downsample + (x, y, 0)).astype(np.float32))
    return np.concatenate(all_vectors), np.concatenate(all_places)
