"""Imported features: patch features that another tool made, which cannot be made here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.exchange.feature_places import grid_step
from engine.notes import Remedy
from engine.records.sets import EmbeddingSet, Member
from engine.sets.imported_encoder import embed_picture, unproven_notes
from engine.sets.kind import EmbeddedQuery, Kind, SlideVectors
from engine.sets.placing import place_patches
from engine.sets.projection import Projection, fit_directions
from engine.sets.refitting import refit_if_due, sampled_rows
from engine.sets.scales import working_mpp
from engine.slides.query import Query
from engine.store.folder import Store
from engine.store.vectors import ArrayName, VectorFiles

if TYPE_CHECKING:
    from engine.sets.opened import OpenSet


class Imported(Kind):
    """Finds similar slides and, where the patches' places are known, similar tissue.

    Each patch stands for an anchor, on the level at which patches lie the set's stride apart.
    """

    method = "imported"
    roles = ("similar", "slide")
    arrays = ("bag",)
    from_pixels = follows_indexing = False
    learns = one_level = True
    how_to_add = Remedy.IMPORT_FEATURES

    def settle(self, store: Store, chosen: EmbeddingSet) -> None:
        place_patches(store, chosen)
        refit_if_due(store, chosen.name, chosen.fitted_on, _fit, self.is_placed)

    def follow_scales(self, store: Store, chosen: EmbeddingSet) -> None:
        snapshot = store.catalog.snapshot()
        placed = filter(self.is_placed, snapshot.members.get(chosen.name, {}).values())
        changed = any(one.mpp != working_mpp(snapshot.slides[one.slide_id]) for one in placed)
        if changed and not store.read_only:
            place_patches(store, chosen)

    def is_placed(self, member: Member) -> bool:
        return member.mpp is not None

    def stored(self, files: VectorFiles, key: str) -> tuple[ArrayName, ...]:
        optional: tuple[ArrayName, ...] = ("bag_boxes", "bag_microns")
        return (*self.arrays, *(name for name in optional if files.has(key, name)))

    def read(self, files: VectorFiles, key: str, projection: Projection | None) -> SlideVectors:
        assert projection is not None
        places = files.read(key, "bag_boxes")
        # Patches that overlap stand for the squares between them, so no tissue counts twice.
        spacing = np.minimum(places[:, 2], grid_step(places[:, :2]) or np.inf)
        places[:, 2] = spacing / EmbeddingSet.stride
        return SlideVectors(places, lambda rows: projection.unscaled(files.read(key, "bag", rows)))

    def embed(self, opened: "OpenSet", query: Query, shrink: float) -> EmbeddedQuery:
        return embed_picture(opened, query, shrink)

    def picture_notes(self, opened: "OpenSet") -> tuple[str, ...]:
        return unproven_notes(opened)

    def embed_patch(self, chosen: EmbeddingSet, image: Pixels) -> Array:
        raise SlideScoutError(
            f"The set {chosen.name!r} was imported, so an image cannot be encoded for it. "
            "Search with a patch of one of its slides."
        )


def imported_set(encoder: str) -> EmbeddingSet:
    """The set that holds imported features of that encoder, whose name is free text."""
    if not (name := encoder.strip()):
        raise SlideScoutError("Name the encoder that made the features, such as uni.")
    return EmbeddingSet(f"{Imported.method}-{name}", Imported.method, name)


def _fit(files: VectorFiles, sample: Sequence[Member]) -> tuple[Projection, Array]:
    features = np.concatenate([files.read(key, "bag", rows) for key, rows in sampled_rows(sample)])
    return fit_directions(features), features
