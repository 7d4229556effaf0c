"""Keeping a set's projection in step with the archive, with no slide read again."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.records.sets import EmbeddingSet, Member
from engine.sets.compaction import read_pooled
from engine.sets.projection import Projection, disagreement, fit_projection
from engine.store.folder import Store
from engine.store.sweep import delete_path
from engine.store.vectors import VectorFiles, read_array

SAMPLED_ANCHORS = 20_000
_SAMPLED_SLIDES = 256
_MOST_DISAGREEMENT = 0.03
"""A new organ moves similarities this far once it is about a twentieth of the archive."""


Fit = Callable[[VectorFiles, Sequence[Member]], tuple[Projection, Array]]
"""Gives the projection of a sample of slides, and the vectors that it was fitted on."""


def sampled_rows(sample: Sequence[Member]) -> list[tuple[str, Array]]:
    """Each of those slides' key, and the rows that it gives to a fit."""
    each = SAMPLED_ANCHORS // len(sample)
    return [(one.key, np.arange(0, one.count, one.count // each + 1)) for one in sample]


def _fit_anchors(files: VectorFiles, sample: Sequence[Member]) -> tuple[Projection, Array]:
    pooled = np.concatenate([read_pooled(files, key, rows) for key, rows in sampled_rows(sample)])
    differences = np.concatenate([files.read(one.key, "pairs") for one in sample])
    return fit_projection(pooled, differences), pooled


def refit_if_due(
    store: Store,
    set_name: str,
    fitted_before: int,
    fit: Fit = _fit_anchors,
    counts: Callable[[Member], bool] = lambda _: True,
) -> None:
    """Bring a set's projection level with its slides, after any were added or removed.

    It is fitted again if a slide that it was fitted on has gone, if the set has doubled, or if new
    tissue would change it. A run counts from the fit before its batch began: a first fit made in
    mid-batch, for a search's sake, depends on the order of the slides and should not last.
    """
    with store.lock("projection"):
        snapshot = store.catalog.snapshot()
        embedding_set = snapshot.embedding_set(set_name)
        if embedding_set.frozen:
            return
        members = sorted(
            filter(counts, snapshot.members[set_name].values()),
            key=lambda member: snapshot.slides[member.slide_id].content_id,
        )
        if members:
            embedding_set = _refit(store, embedding_set, members, fitted_before, fit)
        elif embedding_set.projection is not None:
            embedding_set = replace(embedding_set, projection=None, fitted_on=0)
            store.catalog.save_set(embedding_set)
        for place in (store.set_folder(set_name), store.cache_folder(set_name)):
            for path in place.glob("projection-*"):
                if path.name.partition(".")[0] != embedding_set.projection:
                    delete_path(path)


def load_projection(store: Store, embedding_set: EmbeddingSet) -> Projection:
    """The set's current projection."""
    return Projection.load(_path(store, embedding_set, ".npy"))


def _refit(
    store: Store,
    embedding_set: EmbeddingSet,
    members: Sequence[Member],
    fitted_before: int,
    fit: Fit,
) -> EmbeddingSet:
    """The set with a new projection, or as it is if the one that it has still serves."""
    # Sorted by content, the first slides are a fair sample whatever order they came in.
    sample = members[:_SAMPLED_SLIDES]
    keys = [member.key for member in sample]
    anchors, last = sum(member.count for member in members), embedding_set.fitted_on
    doubled = anchors != last and anchors >= 2 * fitted_before
    fitted_keys = _fitted_keys(store, embedding_set)
    if fitted_keys == set(keys):
        return embedding_set
    all_present = bool(fitted_keys) and fitted_keys <= {member.key for member in members}

    projection, pooled = fit(store.vectors, sample)
    if all_present and not doubled:
        change = disagreement(load_projection(store, embedding_set), projection, pooled)
        if change <= _MOST_DISAGREEMENT:
            return embedding_set

    name = f"projection-{uuid.uuid4().hex[:12]}"
    refitted = replace(embedding_set, projection=name, fitted_on=anchors)
    projection.save(_path(store, refitted, ".npy"))
    with replacing(_path(store, refitted, ".keys.npy")) as partial, partial.open("wb") as file:
        np.save(file, keys)
    store.catalog.save_set(refitted)
    return refitted


def _fitted_keys(store: Store, embedding_set: EmbeddingSet) -> set[str]:
    """The vector folders that the projection was fitted on. With no record, it is due again."""
    path = _path(store, embedding_set, ".keys.npy")
    try:
        return set(read_array(path).tolist())
    except SlideScoutError:
        return set()


def _path(store: Store, embedding_set: EmbeddingSet, suffix: str) -> Path:
    return store.set_folder(embedding_set.name) / f"{embedding_set.projection}{suffix}"
