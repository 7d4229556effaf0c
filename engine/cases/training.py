"""Training one set's slide model, and putting it into service."""

from datetime import UTC, datetime

from engine.cases.banks import Banks, summarise_model
from engine.errors import SlideScoutError
from engine.learning.bags import LazyBags
from engine.learning.packing import pack
from engine.learning.splits import scoring_unseen, split_slides
from engine.progress import OnProgress, portion
from engine.pytorch import fetch_torch
from engine.records.cases import ModelSummary
from engine.records.sets import EmbeddingSet
from engine.sets.teachers import seen_slides
from engine.store.bank import StoredModel
from engine.store.folder import Store
from engine.store.snapshot import Snapshot


def train_set(
    store: Store,
    banks: Banks,
    features: EmbeddingSet,
    target: str,
    seed: int,
    on_progress: OnProgress,
) -> ModelSummary:
    """Train on the confirmed labels. The old model serves until the whole bank is refreshed.

    If a slide is removed meanwhile, training starts again without it.
    """
    while True:
        snapshot = store.catalog.snapshot()
        try:
            if summary := _train(store, snapshot, banks, features, target, seed, on_progress):
                return summary
        except SlideScoutError:
            now = store.catalog.snapshot().members.get(features.name, {})
            if not now or snapshot.members[features.name].items() <= now.items():
                raise


def _train(
    store: Store,
    snapshot: Snapshot,
    banks: Banks,
    features: EmbeddingSet,
    target: str,
    seed: int,
    on_progress: OnProgress,
) -> ModelSummary | None:
    members = list(snapshot.members[features.name].values())
    slides = [snapshot.slides[member.slide_id] for member in members]
    seen = seen_slides(store, snapshot, features)
    split = scoring_unseen(split_slides(slides, target, seed), slides, seen)

    fetch_torch(on_progress)
    from engine.learning.training import train_model

    bags = LazyBags(store.vectors.bag, [member.key for member in members])
    parts = {slide.slide_id: "val" for slide in slides if slide.slide_id in seen}
    parts |= {slides[position].slide_id: "val" for position in split.validation}
    parts |= {slides[position].slide_id: "train" for position in split.train}
    with store.writing():  # Or encoding a slide again meanwhile would delete its bag.
        training = portion(on_progress, 0, 0.9)
        model, report, out_of_fold = train_model(
            slides, bags, split, seed=seed, on_progress=training
        )
        rows = banks.describe(model, members, portion(on_progress, 0.9, 1))
    stored = StoredModel(pack(model), report.to_json(), parts, datetime.now(UTC), out_of_fold)
    kept = banks.tables.replace_model(features.name, stored, members, rows)
    return summarise_model(features.name, stored) if kept else None
