"""Slide search from pixels: non-overlapping patches at the scale an encoder was made for."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.encoders.loading import load_window_encoder
from engine.encoders.table import encoder_spec
from engine.errors import SlideScoutError, unwritable
from engine.sets.grid import plan_anchors
from engine.ingest.outcomes import failed
from engine.ingest.staleness import is_stale
from engine.progress import OnProgress, Progress, step_of
from engine.records.slides import EmbeddingSet, FileResult, Member, SlideRecord
from engine.sets.scales import ASSUMED_MPP
from engine.regions.slide_files import require_in_place
from engine.slides.opening import open_slide
from engine.slides.slide import Slide
from engine.slides.tissue import detect_tissue
from engine.store.catalog import Entry
from engine.store.folder import Store

_PATCHES_AT_ONCE = 64
_MOST_ENLARGEMENT = 2.0
"""A slide far coarser than the encoder's scale is cut into larger patches, not into blur."""


@dataclass(frozen=True)
class PatchBag:
    """Each patch's features, and its centre x, centre y and side in level-0 pixels."""

    vectors: Array
    boxes: Array


@dataclass(frozen=True)
class PatchGrid:
    """Patches of `size` pixels at `mpp` µm/px, edge to edge."""

    mpp: float
    size: int

    def boxes(self, path: Path, mpp: float | None) -> Array:
        """The box of each patch that holds tissue."""
        with open_slide(path) as slide:
            tissue = detect_tissue(slide)
            if not tissue.mask.any():
                raise SlideScoutError(
                    f"{path}: has no tissue to cut patches from. Check the image."
                )
            downsample = max(self.mpp / (mpp or slide.mpp or ASSUMED_MPP), 1 / _MOST_ENLARGEMENT)
            downsample = min(downsample, min(slide.width, slide.height) / self.size)
            xs, ys, kept = plan_anchors(slide, tissue, downsample, self.size)
        rows, columns = np.nonzero(kept)
        boxes = np.column_stack([xs[columns], ys[rows], np.full(len(rows), self.size)])
        return (boxes * downsample).astype(np.float32)


def grid_of(embedding_set: EmbeddingSet) -> PatchGrid:
    """How a `patches` set cuts its slides."""
    return PatchGrid(embedding_set.mpp, embedding_set.stride)


def encoder_grid(encoder: str, weights: Path | None) -> PatchGrid:
    """The patches that an encoder was made for."""
    spec = encoder_spec(encoder, weights)
    return PatchGrid(spec.patch_mpp, spec.patch_size)


def read_patches(slide: Slide, boxes: Array, size: int) -> Array:
    """The pixels of each box, shaped (boxes, size, size, 3)."""
    return np.stack(
        [
            slide.read(x - side / 2, y - side / 2, (size, size), side / size)
            for x, y, side in boxes.tolist()
        ]
    )


def embed_images(embedding_set: EmbeddingSet, images: Array) -> Array:
    """The set's features of patches given as pixels."""
    weights = embedding_set.weights_path
    return load_window_encoder(embedding_set.encoder, weights, optimised=True).embed(images)


def encode_patches(
    path: Path, boxes: Array, embedding_set: EmbeddingSet, on_progress: OnProgress
) -> PatchBag:
    """Encode those boxes of a slide, a few at a time."""
    parts = []
    with open_slide(path) as slide:
        for start in range(0, len(boxes), _PATCHES_AT_ONCE):
            on_progress(Progress(start / len(boxes), f"Encoding {path.name}"))
            some = boxes[start : start + _PATCHES_AT_ONCE]
            pixels = read_patches(slide, some, embedding_set.stride)
            parts.append(embed_images(embedding_set, pixels).astype(np.float16))
    return PatchBag(np.concatenate(parts), boxes)


def add_to_set(
    store: Store,
    slides: Sequence[SlideRecord],
    embedding_set: EmbeddingSet,
    encode: Callable[[SlideRecord, OnProgress], PatchBag],
    on_progress: OnProgress,
) -> Iterator[FileResult]:
    """Encode the archive's slides that a `patches` set lacks, committing each as it is done."""
    members, asked_at = store.catalog.snapshot().members.get(embedding_set.name, {}), time.time()
    for number, slide in enumerate(slides):
        path, member = store.path_of(slide), members.get(slide.slide_id)
        if member and not is_stale(slide, member):
            yield FileResult(str(path), slide.slide_id, "unchanged", member.count)
            continue
        report = step_of(on_progress, number, len(slides))
        try:
            require_in_place(store, slide)
            bag = encode(slide, report)
        except SlideScoutError as error:
            yield failed(path, error)
            continue
        if _commit(store, embedding_set, slide, bag, asked_at):
            yield FileResult(str(path), slide.slide_id, "indexed", len(bag.vectors))


def _commit(
    store: Store, embedding_set: EmbeddingSet, slide: SlideRecord, bag: PatchBag, asked_at: float
) -> bool:
    try:
        with store.writing():
            key = store.vectors.write({"bag": bag.vectors, "bag_boxes": bag.boxes})
            member = Member(slide.slide_id, key, len(bag.vectors), mpp=slide.mpp)
            return any(store.catalog.add(embedding_set, [Entry(slide, member)], asked_at))
    except OSError as error:
        raise unwritable(store.folder, error) from error
