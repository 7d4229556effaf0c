"""What it would take to index a set's slides at another stride."""

import time
from dataclasses import dataclass

import numpy as np

from engine.encoders.loading import load_dense_encoder, load_window_encoder
from engine.evaluation.readable import readable_slides
from engine.sets.anchors import encode_dense
from engine.ingest.windows import encode_windows
from engine.progress import ignore_progress
from engine.sets.opened import RegionLibrary
from engine.regions.slide_files import open_indexed
from engine.slides.images import load_image
from engine.slides.tissue import Tissue

_SAMPLED_SLIDES = 50
_TIMED_ANCHORS = {"dense": 1000, "urica": 64}


@dataclass(frozen=True)
class Cost:
    """A set's size, its vector files' size without the FAISS cache, and the time to encode it."""

    stride: int
    anchors: int
    megabytes: float
    seconds: float


@dataclass(frozen=True)
class CostModel:
    """Measured on a set at its own `stride`. Keypoints and bags take `fixed_bytes` at any."""

    method: str
    stride: int
    anchors: int
    anchor_bytes: float
    fixed_bytes: float
    seconds: float

    def at(self, stride: int) -> Cost:
        """The estimate for another stride. `dense` encodes each pixel once, whatever the stride."""
        growth = (self.stride / stride) ** 2
        megabytes = (self.fixed_bytes + growth * self.anchor_bytes) / 1e6
        seconds = self.seconds * (growth if self.method == "urica" else 1)
        return Cost(stride, round(growth * self.anchors), megabytes, seconds)


def measure_costs(library: RegionLibrary) -> CostModel:
    """Weigh a sample of the set's files, and time the encoding of a piece of one slide."""
    anchors, chosen = int(library.anchor_counts.sum()), library.embedding_set
    seconds = anchors * _seconds_an_anchor(library)
    return CostModel(chosen.method, chosen.stride, anchors, *stored_bytes(library), seconds)


def stored_bytes(library: RegionLibrary) -> tuple[float, float]:
    """The size of the set's files that grow with its anchors, and that of the rest."""
    shards = library.anchor_shards[:: len(library.slides) // _SAMPLED_SLIDES + 1]
    scale = float(library.anchor_counts.sum()) / sum(shard.count for shard in shards)
    growing, fixed = np.sum([library.store.vectors.sizes(shard.key) for shard in shards], axis=0)
    return float(scale * growing), float(scale * fixed)


def _seconds_an_anchor(library: RegionLibrary) -> float:
    readable = [library.positions[slide.slide_id] for slide in readable_slides(library)[0]]
    chosen, position = library.embedding_set, readable[library.anchor_counts[readable].argmax()]
    record, anchors = library.slides[position], library.anchors(position)
    downsample = float(anchors.rungs[0])
    picture = load_image(library.store.mask_path(record.content_id))
    to_level_0 = record.width / picture.shape[1]
    rows, columns = np.indices(picture.shape[:2]) * to_level_0
    finest = anchors.places[anchors.places[:, 2] == downsample]
    x, y, _ = finest[len(finest) // 2]
    reach = _TIMED_ANCHORS[chosen.method] ** 0.5 * chosen.stride * downsample / 2
    near = np.maximum(np.abs(columns - x), np.abs(rows - y)) <= max(reach, 2 * to_level_0)
    piece = Tissue((picture[..., 0] > 127) & near, picture, to_level_0)
    with open_indexed(library.store, record) as slide:
        if chosen.method == "urica":
            windows = load_window_encoder(chosen.encoder, chosen.weights_path)
            started = time.perf_counter()
            _, places = encode_windows(
                slide, piece, windows, downsample, chosen.stride, ignore_progress
            )
        else:
            maps = load_dense_encoder(chosen.encoder, chosen.weights_path)
            started = time.perf_counter()
            places = encode_dense(
                slide, piece, maps, [downsample], chosen.stride, ignore_progress
            ).places
        return (time.perf_counter() - started) / len(places)
