"""Keeping a set's projection in step with the archive, with no slide read again."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.records import EmbeddingSet, Member
from engine.regions.projection import Projection, fit_projection
from engine.store.folder import Store
from engine.store.sweep import delete_path

_SAMPLED_SLIDES = 256
_SAMPLED_ANCHORS = 20_000
FINAL_SLIDES, _FINAL_ANCHORS = 64, 300_000


def refit_if_due(store: Store, set_name: str, fitted_before: int | None = None) -> None:
    """Fit a `dense` set's projection if it has none, or if the set has doubled since the last.

    A run counts from the fit before its batch began. A first fit made in mid-batch, for a search's
    sake, depends on the order of the slides and should not last.
    """
    with store.lock("projection"):
        snapshot = store.catalog.snapshot()
        embedding_set = snapshot.embedding_set(set_name)
        members = sorted(
            snapshot.members[set_name].values(),
            key=lambda member: snapshot.slides[member.slide_id].content_id,
        )
        if embedding_set.method != "dense" or not members:
            return
        anchors = sum(member.count for member in members)
        last = embedding_set.fitted_on
        due = anchors != last and anchors >= 2 * (last if fitted_before is None else fitted_before)
        if due and not embedding_set.frozen:
            embedding_set = _refit(store, embedding_set, members, anchors)
        if embedding_set.frozen:
            _drop_pooled(store, embedding_set, members)


def load_projection(store: Store, embedding_set: EmbeddingSet) -> Projection:
    """The set's current projection."""
    return Projection.load(store.set_folder(embedding_set.name) / f"{embedding_set.projection}.npy")


def _refit(
    store: Store, embedding_set: EmbeddingSet, members: Sequence[Member], anchors: int
) -> EmbeddingSet:
    # Sorted by content, the first slides are a fair sample whatever order they came in.
    sample = members[:_SAMPLED_SLIDES]
    each = _SAMPLED_ANCHORS // len(sample)
    pooled = [store.vectors.read(m.key, "pooled")[:: m.count // each + 1].copy() for m in sample]
    differences = [store.vectors.read(member.key, "pairs") for member in sample]
    projection = fit_projection(np.concatenate(pooled), np.concatenate(differences))

    name = f"projection-{uuid.uuid4().hex[:12]}"
    folder = store.set_folder(embedding_set.name)
    projection.save(folder / f"{name}.npy")
    large = len(members) >= FINAL_SLIDES and anchors >= _FINAL_ANCHORS
    refitted = replace(embedding_set, projection=name, fitted_on=anchors, frozen=large)
    store.catalog.save_set(refitted)
    for place in (folder, store.cache_folder(embedding_set.name)):
        for path in place.glob("projection-*"):
            if path.stem != name:
                delete_path(path)
    return refitted


def _drop_pooled(store: Store, embedding_set: EmbeddingSet, members: Sequence[Member]) -> None:
    """No refit will come, so only the projected vectors need keeping."""
    projection = load_projection(store, embedding_set)
    for member in members:
        if store.vectors.has(member.key, "pooled"):
            anchors = projection.apply(store.vectors.read(member.key, "pooled")).astype(np.float16)
            store.vectors.compact(member.key, "anchors", anchors, superseded=("pairs", "pooled"))
