"""What it would take to index a set's slides at another stride."""

import time
from dataclasses import dataclass

import numpy as np

from engine.evaluation.readable import readable_slides
from engine.ingest.encoding import load_networks
from engine.pictures import open_indexed
from engine.progress import ignore_progress
from engine.records.strides import Cost
from engine.sets.encoding import Section, encode
from engine.sets.kinds import KINDS, kind_of
from engine.sets.opened import OpenSet
from engine.slides.images import load_image
from engine.slides.tissue import Tissue

_SAMPLED_SLIDES = 50
_TIMED_ANCHORS, _TIMED_WINDOWS = 1000, 64


@dataclass(frozen=True)
class CostModel:
    """Measured on a set at its own `stride`. Keypoints and patches take `fixed_bytes` at any."""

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
        seconds = self.seconds * (growth if KINDS[self.method].encodes_each_vector else 1)
        return Cost(stride, round(growth * self.anchors), megabytes, seconds)


def measure_costs(searched: OpenSet) -> CostModel:
    """Weigh a sample of the set's files, and time the encoding of a piece of one slide."""
    anchors, chosen = int(searched.counts.sum()), searched.embedding_set
    seconds = anchors * _seconds_an_anchor(searched)
    return CostModel(chosen.method, chosen.stride, anchors, *stored_bytes(searched), seconds)


def stored_bytes(searched: OpenSet) -> tuple[float, float]:
    """The size of the set's files that grow with its anchors, and that of the rest."""
    step = len(searched.slides) // _SAMPLED_SLIDES + 1
    shards = searched.shards[::step]
    scale = float(searched.counts.sum()) / sum(shard.count for shard in shards)
    keys = {shard.key for shard in shards}
    if partner := searched.kind.partner(searched.embedding_set):
        held = searched.snapshot.members.get(partner.name, {})
        keys |= {held[name].key for name in [*searched.positions][::step] if name in held}
    growing, fixed = np.sum([searched.store.vectors.sizes(key) for key in keys], axis=0)
    return float(scale * growing), float(scale * fixed)


def _seconds_an_anchor(searched: OpenSet) -> float:
    readable = [searched.positions[slide.slide_id] for slide in readable_slides(searched)[0]]
    chosen, position = searched.embedding_set, readable[searched.counts[readable].argmax()]
    record, anchors = searched.slides[position], searched.vectors(position)
    downsample = float(anchors.levels[0])
    picture = load_image(searched.store.previews_of(record)[1])
    to_level_0 = record.width / picture.shape[1]
    rows, columns = np.indices(picture.shape[:2]) * to_level_0
    finest = anchors.places[anchors.places[:, 2] == downsample]
    x, y, _ = finest[len(finest) // 2]
    timed = _TIMED_WINDOWS if searched.kind.encodes_each_vector else _TIMED_ANCHORS
    reach = timed**0.5 * chosen.stride * downsample / 2
    near = np.maximum(np.abs(columns - x), np.abs(rows - y)) <= max(reach, 2 * to_level_0)
    piece = Tissue((picture[..., 0] > 127) & near, picture, to_level_0)
    sets = [chosen, *filter(None, [searched.kind.partner(chosen)])]
    load_networks(sets)
    starts = [kind_of(one).encoder(searched.store, one, record) for one in sets]
    with open_indexed(searched.store, record) as slide:
        section, started = Section(slide, record, piece), time.perf_counter()
        encoded = encode(section, [start(section) for start in starts], ignore_progress)
        return (time.perf_counter() - started) / encoded[0].count
