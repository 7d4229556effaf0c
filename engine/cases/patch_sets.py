"""The paper's pipeline from pixels: CLAM picks the patches, and the main encoder embeds them."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.encoders.table import encoder_spec
from engine.errors import SlideScoutError
from engine.ingest.encoding import load_networks
from engine.ingest.indexing import index_slides
from engine.learning.bags import LazyBags
from engine.learning.packing import pack
from engine.learning.splits import inner_fold, split_slides
from engine.limits import check_seed
from engine.notes import Remedy
from engine.progress import OnProgress, portion
from engine.pytorch import fetch_torch
from engine.records.cases import Selection
from engine.records.sets import EmbeddingSet
from engine.records.slides import IndexReport, SlideRecord
from engine.sets.patches import Selector, patch_set, selector_of
from engine.sets.roles import sets_for
from engine.sets.teachers import seen_slides, why_make_again
from engine.store.bank import BankTables
from engine.store.folder import Store

SELECTOR_ENCODER = "resnet50-truncated"


def build_patch_set(
    store: Store,
    encoder: str,
    weights: Path | None,
    selection: Selection,
    selector_encoder: str,
    target: str,
    seed: int,
    on_progress: OnProgress,
) -> IndexReport:
    """Encode what the set lacks, of the slides with pixels, and let it serve slide search."""
    check_seed(seed)
    snapshot = store.catalog.snapshot()
    slides = [slide for slide in snapshot.slides.values() if slide.has_pixels]
    if not slides:
        raise SlideScoutError("The archive has no slides with pixels.", Remedy.ADD_SLIDES)
    wanted = patch_set(snapshot, encoder, weights)
    if reason := why_make_again(snapshot, wanted):
        raise SlideScoutError(reason)
    load_networks([wanted])

    earlier = [
        known
        for known in sets_for(snapshot, "slide")
        if known.selector
        and known.name == f"{wanted.name}-{known.selector}"
        and selector_of(store, known.selector).source in snapshot.sets
        and not why_make_again(snapshot, known)
    ]
    if earlier and selection in ("auto", "on"):
        wanted, note = earlier[0], "CLAM, as trained before, chose the patches."
    elif obstacle := _reason_not_to_select(wanted, selection, selector_encoder, slides, target):
        note = f"Every tissue patch was encoded: {obstacle}"
    else:
        source = patch_set(snapshot, selector_encoder, like=wanted)
        name = _train_selector(store, source, slides, target, seed, portion(on_progress, 0, 0.5))
        wanted = replace(wanted, name=f"{wanted.name}-{name}", selector=name)
        note = "CLAM was trained, and chose the patches."
        on_progress = portion(on_progress, 0.5, 1)

    results = index_slides(store, slides, [wanted], on_progress).files
    if any(result.status != "failed" for result in results):
        store.catalog.choose({"slide": wanted.name})
        note += f" Slide search now uses the set {wanted.name!r}."
    return IndexReport(results, (note,))


def _train_selector(
    store: Store,
    source: EmbeddingSet,
    slides: list[SlideRecord],
    target: str,
    seed: int,
    on_progress: OnProgress,
) -> str:
    fetch_torch(on_progress)
    from engine.learning.training import train_selector

    inherited = seen_slides(store, store.catalog.snapshot(), source)
    index_slides(store, slides, [source], portion(on_progress, 0, 0.9))
    members = store.catalog.snapshot().members.get(source.name, {})
    encoded = [slide for slide in slides if slide.slide_id in members]
    split = split_slides(encoded, target, seed)
    fold = split.folds[0]
    if not len(split.test):  # Or no patient would be left to score the set on.
        fold = inner_fold(encoded, fold.train, target, seed)
    clam = train_selector(
        encoded,
        LazyBags(store.vectors.bag, [members[slide.slide_id].key for slide in encoded]),
        replace(split, folds=(fold,)),
        seed=seed,
        on_progress=portion(on_progress, 0.9, 1),
    )
    weights = pack(Selector(source.name, clam))
    name = f"clam-{hashlib.sha256(weights).hexdigest()[:8]}"
    learnt_from = {encoded[at].slide_id for at in np.union1d(fold.train, fold.validation)}
    tables = BankTables(store.database)
    tables.save_learnt_from(name, learnt_from | inherited)
    tables.save_selector(name, weights)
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
