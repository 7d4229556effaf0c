"""The paper's pipeline from pixels: CLAM picks the patches, and the main encoder embeds them."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from engine.learning.bags import LazyBags
from engine.learning.packing import pack, unpack
from engine.learning.selection import PatchSelector
from engine.learning.splits import split_slides
from engine.encoders.loading import load_window_encoder
from engine.encoders.table import encoder_spec
from engine.errors import SlideScoutError
from engine.sets.patches import (
    PatchBag,
    PatchGrid,
    add_to_set,
    encode_patches,
    encoder_grid,
    grid_of,
)
from engine.sets.settings import choose_set
from engine.ingest.staleness import is_stale
from engine.limits import check_seed
from engine.progress import OnProgress, portion
from engine.records.slides import EmbeddingSet, FileResult, IndexReport, SlideRecord
from engine.services.slide_search.sets import slide_sets
from engine.store.bank import BankTables
from engine.store.catalog import DEFAULT_SLIDE_SET
from engine.store.folder import Store
from engine.store.snapshot import Snapshot
from engine.store.sweep import sweep

Selection = Literal["auto", "on", "off", "retrain"]
"""`auto` and `on` keep a CLAM that was trained before; `retrain` makes a new one, and a new set."""

SELECTOR_ENCODER = "resnet50-truncated"


@dataclass(frozen=True)
class _Selector:
    """CLAM, and the set of unselected patches whose features it reads."""

    source: str
    clam: PatchSelector


def patch_set(
    snapshot: Snapshot, encoder: str, weights: Path | None = None, grid: PatchGrid | None = None
) -> EmbeddingSet:
    """The set of every tissue patch, on the encoder's own grid unless another is given."""
    # Encoders and their weights go by the same names as in region search.
    region = choose_set(
        replace(snapshot, settings={}), method="dense", encoder=encoder, weights=weights
    )
    own = encoder_grid(encoder, region.weights_path)
    grid = grid or own
    name = "patches" + region.name.removeprefix("dense")
    if grid != own:
        name += f"-{grid.size}px-{grid.mpp:g}mpp"
    return EmbeddingSet(name, "patches", encoder, region.weights, grid.mpp, grid.size)


class PatchSets:
    """Builds `patches` sets from the slides that the archive has pixels of."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tables = BankTables(store.database)

    def build(
        self,
        encoder: str,
        weights: Path | None,
        selection: Selection,
        selector_encoder: str,
        target: str,
        seed: int,
        on_progress: OnProgress,
    ) -> IndexReport:
        """Encode what the set lacks, and make it slide search's default."""
        check_seed(seed)
        snapshot = self._store.catalog.snapshot()
        slides = [slide for slide in snapshot.slides.values() if slide.has_pixels]
        if not slides:
            raise SlideScoutError("The archive has no slides with pixels. Run `slidescout index`.")
        wanted = patch_set(snapshot, encoder, weights)
        # Missing weights stop the run now, and not at each slide.
        load_window_encoder(encoder, wanted.weights_path, optimised=True)
        earlier = [
            known
            for known in slide_sets(snapshot)
            if known.name == f"{wanted.name}-{known.selector}"
            and (selector := self._selector(known))
            and selector.source in snapshot.sets
        ]
        if earlier and selection in ("auto", "on"):
            wanted, note = earlier[0], "CLAM, as trained before, chose the patches."
        elif obstacle := _reason_not_to_select(wanted, selection, selector_encoder, slides, target):
            note = f"Every tissue patch was encoded: {obstacle}"
        else:
            source = patch_set(snapshot, selector_encoder, grid=grid_of(wanted))
            name = self._train_selector(source, slides, target, seed, portion(on_progress, 0, 0.5))
            wanted = replace(wanted, name=f"{wanted.name}-{name}", selector=name)
            note = "CLAM was trained, and chose the patches."
            on_progress = portion(on_progress, 0.5, 1)
        results = self.add(wanted, slides, on_progress)
        if any(result.status != "failed" for result in results):
            self._store.catalog.set_setting(DEFAULT_SLIDE_SET, wanted.name)
            note += f" Slide search now uses the set {wanted.name!r}."
        sweep(self._store)
        return IndexReport(tuple(results), (note,))

    def add(
        self, embedding_set: EmbeddingSet, slides: list[SlideRecord], on_progress: OnProgress
    ) -> list[FileResult]:
        """Bring those slides into a set."""
        encode = partial(self._encode, embedding_set, self._selector(embedding_set))
        return list(add_to_set(self._store, slides, embedding_set, encode, on_progress))

    def encode(
        self, embedding_set: EmbeddingSet, slide: SlideRecord, on_progress: OnProgress
    ) -> PatchBag:
        """A slide's bag in a set, without storing it."""
        return self._encode(embedding_set, self._selector(embedding_set), slide, on_progress)

    def _selector(self, embedding_set: EmbeddingSet) -> _Selector | None:
        name = embedding_set.selector
        return unpack(_Selector, self._tables.selector(name)) if name else None

    def _encode(
        self,
        embedding_set: EmbeddingSet,
        selector: _Selector | None,
        slide: SlideRecord,
        on_progress: OnProgress,
    ) -> PatchBag:
        path = self._store.path_of(slide)
        if selector is None:
            boxes = grid_of(embedding_set).boxes(path, slide.mpp)
            return encode_patches(path, boxes, embedding_set, on_progress)
        source = self._store.catalog.snapshot().sets.get(selector.source)
        if source is None:
            raise SlideScoutError(
                f"{path}: cannot join {embedding_set.name!r}, whose CLAM reads the removed set "
                f"{selector.source!r}. Run `slidescout embed-patches` again, to train a new CLAM."
            )
        seen = self._stored(source.name, slide) or self._encode(
            source, None, slide, portion(on_progress, 0, 0.5)
        )
        kept = selector.clam.select(seen.vectors)
        unselected = embedding_set.name.removesuffix(f"-{embedding_set.selector}")
        whole = self._stored(unselected, slide)
        if whole and np.array_equal(whole.boxes, seen.boxes):
            return PatchBag(whole.vectors[kept], whole.boxes[kept])
        return encode_patches(path, seen.boxes[kept], embedding_set, portion(on_progress, 0.5, 1))

    def _stored(self, set_name: str, slide: SlideRecord) -> PatchBag | None:
        snapshot, read = self._store.catalog.snapshot(), self._store.vectors.read
        member = snapshot.members.get(set_name, {}).get(slide.slide_id)
        if member is None or snapshot.slides[slide.slide_id] != slide or is_stale(slide, member):
            return None
        return PatchBag(read(member.key, "bag"), read(member.key, "bag_boxes"))

    def _train_selector(
        self,
        source: EmbeddingSet,
        slides: list[SlideRecord],
        target: str,
        seed: int,
        on_progress: OnProgress,
    ) -> str:
        from engine.learning.training import train_selector  # Imports torch.

        load_window_encoder(source.encoder, source.weights_path, optimised=True)
        self.add(source, slides, portion(on_progress, 0, 0.9))
        members = self._store.catalog.snapshot().members.get(source.name, {})
        encoded = [slide for slide in slides if slide.slide_id in members]
        keys = [members[slide.slide_id].key for slide in encoded]
        clam = train_selector(
            encoded,
            LazyBags(self._store.vectors.bag, keys),
            split_slides(encoded, target, seed),
            seed=seed,
            on_progress=portion(on_progress, 0.9, 1),
        )
        weights = pack(_Selector(source.name, clam))
        name = f"clam-{hashlib.sha256(weights).hexdigest()[:8]}"
        self._tables.save_selector(name, weights)
        return name


def _reason_not_to_select(
    wanted: EmbeddingSet,
    selection: Selection,
    selector_encoder: str,
    slides: list[SlideRecord],
    target: str,
) -> str | None:
    if selection == "off":
        return "selection is off."
    cost = encoder_spec(wanted.encoder, wanted.weights_path).cost
    if selection == "auto" and cost <= encoder_spec(selector_encoder).cost:
        return f"{wanted.encoder} costs no more than CLAM's own encoder."
    try:
        split_slides(slides, target, seed=0)
    except SlideScoutError:
        if selection != "auto":
            raise
        return "too few slides are labelled to train CLAM."
    return None
