"""Imported features: patch features that another tool made, which cannot be made here."""

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.records.sets import EmbeddingSet
from engine.sets.kind import Kind


class Imported(Kind):
    """Finds similar slides, with no pixels and no encoder."""

    method = "imported"
    roles = ("slide",)
    arrays = ("bag",)
    from_pixels = follows_indexing = False
    how_to_add = Remedy.IMPORT_FEATURES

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
