"""Patches: edge to edge at the scale that an encoder was made for, as in CLEAR-WSI.

A set may keep only the patches that a trained CLAM network selects.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from engine.arrays import Array, Pixels
from engine.encoders.interfaces import WindowEncoder
from engine.encoders.loading import load_window_encoder
from engine.encoders.table import encoder_spec
from engine.errors import SlideScoutError
from engine.learning.packing import unpack
from engine.learning.selection import PatchSelector
from engine.notes import Remedy
from engine.progress import OnProgress, Progress, portion
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.encoding import Encoded, Encoding, Section
from engine.sets.grid import plan_anchors
from engine.sets.kind import Kind
from engine.sets.scales import is_stale, working_mpp
from engine.sets.settings import encoder_set
from engine.slides.slide import Slide
from engine.store.bank import BankTables
from engine.store.folder import Store
from engine.store.snapshot import Snapshot
from engine.store.vectors import VectorFiles

_PATCHES_AT_ONCE = 64
_MOST_ENLARGEMENT = 2.0
"""A slide far coarser than the encoder's scale is cut into larger patches, not into blur."""


@dataclass(frozen=True)
class Selector:
    """CLAM, and the name of the set of unselected patches whose features it reads."""

    source: str
    clam: PatchSelector


class Patches(Kind):
    """Finds similar slides. A set's `stride` is its patches' side."""

    method = "patches"
    roles = ("slide",)
    arrays = ("bag", "bag_boxes")
    follows_indexing = False
    encodes_each_vector = True
    how_to_add = Remedy.EMBED_PATCHES

    def load(self, chosen: EmbeddingSet) -> None:
        _network(chosen)

    def encoder(
        self, store: Store, chosen: EmbeddingSet, slide: SlideRecord
    ) -> Callable[[Section], Encoding]:
        if chosen.selector is None:
            return partial(_PatchEncoding, chosen, None)
        snapshot, selector = store.catalog.snapshot(), selector_of(store, chosen.selector)
        if selector.source not in snapshot.sets:
            raise SlideScoutError(
                f"No slide can join {chosen.name!r}, whose CLAM reads the removed set "
                f"{selector.source!r}.",
                Remedy.EMBED_PATCHES,
            )
        names = selector.source, chosen.name.removesuffix(f"-{chosen.selector}")
        seen, whole = (_stored_key(snapshot, name, slide) for name in names)
        source = snapshot.sets[selector.source]
        selection = _Selection(selector.clam, source, store.vectors, seen, whole)
        return partial(_PatchEncoding, chosen, selection)

    def embed_patch(self, chosen: EmbeddingSet, image: Pixels) -> Array:
        return _network(chosen).embed(image[None])[0]


def patch_set(
    snapshot: Snapshot, encoder: str, weights: Path | None = None, like: EmbeddingSet | None = None
) -> EmbeddingSet:
    """The set of every tissue patch, on the encoder's own grid, or one `like` another set's."""
    plain = encoder_set(snapshot, Patches.method, encoder, weights)
    spec = encoder_spec(plain.encoder, plain.weights_path)
    if like is None or (like.mpp, like.stride) == (spec.patch_mpp, spec.patch_size):
        return replace(plain, mpp=spec.patch_mpp, stride=spec.patch_size)
    name = f"{plain.name}-{like.stride}px-{like.mpp:g}mpp"
    return replace(plain, name=name, mpp=like.mpp, stride=like.stride)


@lru_cache(4)
def selector_of(store: Store, name: str) -> Selector:
    """A stored selector. Its name is a digest, so it never changes."""
    return unpack(Selector, BankTables(store.database).selector(name))


def patch_boxes(section: Section, chosen: EmbeddingSet) -> Array:
    """The level-0 centre x, centre y and side of each patch that holds tissue."""
    slide, size = section.slide, chosen.stride
    downsample = max(chosen.mpp / working_mpp(section.record), 1 / _MOST_ENLARGEMENT)
    downsample = min(downsample, min(slide.width, slide.height) / size)
    xs, ys, kept = plan_anchors(slide, section.tissue, downsample, size)
    rows, columns = np.nonzero(kept)
    boxes = np.column_stack([xs[columns], ys[rows], np.full(len(rows), size)])
    return (boxes * downsample).astype(np.float32)


def read_patches(slide: Slide, boxes: Array, size: int) -> Array:
    """The pixels of each box, shaped (boxes, size, size, 3)."""
    return np.stack(
        [
            slide.read(x - side / 2, y - side / 2, (size, size), side / size)
            for x, y, side in boxes.tolist()
        ]
    )


@dataclass(frozen=True)
class _Selection:
    """CLAM, with the keys of the slide's features for it and for the main encoder, if stored."""

    clam: PatchSelector
    source: EmbeddingSet
    files: VectorFiles
    source_key: str | None
    whole_key: str | None


@dataclass(frozen=True)
class _PatchEncoding(Encoding):
    chosen: EmbeddingSet
    selection: _Selection | None
    section: Section

    def finish(self, on_progress: OnProgress) -> Encoded:
        boxes, selection, key = patch_boxes(self.section, self.chosen), self.selection, None
        kept = np.arange(len(boxes))
        if selection:
            seen = self._features(selection.source, boxes, kept, selection.source_key, on_progress)
            kept, key = selection.clam.select(seen), selection.whole_key
        features = self._features(self.chosen, boxes, kept, key, on_progress)
        return Encoded({"bag": features, "bag_boxes": boxes[kept]}, len(kept))

    def _features(
        self, chosen: EmbeddingSet, boxes: Array, kept: Array, key: str | None, report: OnProgress
    ) -> Array:
        """The features of the `kept` boxes: those under `key`, if it has the same boxes."""
        if self.selection:
            files = self.selection.files
            if key and np.array_equal(files.read(key, "bag_boxes"), boxes):
                return files.bag(key)[kept]
            report = portion(report, *((0.5, 1) if chosen is self.chosen else (0, 0.5)))
        slide, parts = self.section.slide, []
        for start in range(0, len(kept), _PATCHES_AT_ONCE):
            report(Progress(start / len(kept), f"Encoding {slide.path.name}"))
            some = boxes[kept[start : start + _PATCHES_AT_ONCE]]
            parts.append(_network(chosen).embed(read_patches(slide, some, chosen.stride)))
        return np.concatenate(parts, dtype=np.float16)


def _stored_key(snapshot: Snapshot, set_name: str, slide: SlideRecord) -> str | None:
    member = snapshot.member(set_name, slide)
    return member.key if member and not is_stale(slide, member) else None


def _network(chosen: EmbeddingSet) -> WindowEncoder:
    return load_window_encoder(chosen.encoder, chosen.weights_path, optimised=True)
