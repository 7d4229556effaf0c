"""What a kind of set must say of itself: how it is encoded, stored, indexed and queried."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.arrays import Array, Pixels, unit_rows
from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.records.regions import Found
from engine.records.sets import EmbeddingSet, Member, Role
from engine.records.slides import SlideRecord
from engine.sets.encoding import Encoding, Section
from engine.sets.projection import Projection
from engine.slides.query import Query
from engine.store.folder import Store
from engine.store.vectors import ArrayName, VectorFiles

if TYPE_CHECKING:
    from engine.sets.opened import OpenSet


class NoEncoderError(SlideScoutError):
    """A picture cannot be encoded as a set's vectors were, though those can be searched."""


class SlideVectors:
    """One slide's vectors. `places` starts with each one's level-0 x, y and size."""

    def __init__(self, places: Array, unscaled: Callable[[Array | None], Array]) -> None:
        self.places = places
        self.unscaled = unscaled
        """The vectors of some rows, without reading the others, or of all."""

    def at(self, rows: Array | None) -> Array:
        """The same as they are indexed, of length one."""
        return unit_rows(self.unscaled(rows))

    @cached_property
    def levels(self) -> Array:
        """The downsamples at which the slide has vectors, finest first."""
        return np.unique(self.places[:, 2])


@dataclass(frozen=True)
class EmbeddedQuery:
    """The query at `shrink` of its pixels to one: `points` in its pixels, and their vectors."""

    shrink: float
    points: Array
    unscaled: Array

    @cached_property
    def vectors(self) -> Array:
        """Of length one."""
        return unit_rows(self.unscaled)


class Kind:
    """A kind overrides what its roles need. The rest of the engine asks it, and never which it is.

    Every kind but an imported one needs `encoder`. The role `similar` needs `embed`, and `slide`
    needs the array `bag` and `embed_patch`. Name any new array in `ArrayName`. For `index` to
    offer a kind, add it to `REGION_METHODS`; any other needs a call that fills its set.
    """

    method: str
    """Its name in the catalog, at the start of a set's name, and for users."""
    roles: tuple[Role, ...]
    arrays: tuple[ArrayName, ...]
    """What is stored of every slide. Unless it has its own `read`: the places, then the vectors."""
    from_pixels = True
    how_to_add = Remedy.INDEX_AGAIN
    follows_indexing = True
    """Whether a set that serves a role takes in each new slide unasked."""
    learns = False
    """Whether it has a projection, which `settle` fits to the slides so far."""
    encodes_each_vector = False
    """Whether the encoder runs for each vector, and not once over the tissue."""
    one_level = False
    """Whether a slide has vectors at one magnification, and not at one for each octave."""
    paper_graph = False
    """Whether it is indexed with URICA's HNSW at every size."""
    sketched = False
    """Whether its index need only find near copies, and so keeps no vectors."""

    @property
    def indexed(self) -> bool:
        """Whether its vectors go into a FAISS index."""
        return "locate" in self.roles or "similar" in self.roles

    def partner(self, chosen: EmbeddingSet) -> EmbeddingSet | None:
        """The set that locates for this one, and is filled with it."""
        return None

    def load(self, chosen: EmbeddingSet) -> None:
        """Load the network now, so that missing weights stop a run once and not at each slide."""

    def encoder(
        self, store: Store, chosen: EmbeddingSet, slide: SlideRecord
    ) -> Callable[[Section], Encoding]:
        """What encodes that slide. Workers run it, so it must pickle and not use the store."""
        raise NotImplementedError

    def settle(self, store: Store, chosen: EmbeddingSet) -> None:
        """Learn from the set's slides, after any were added or removed."""

    def follow_scales(self, store: Store, chosen: EmbeddingSet) -> None:
        """Take in corrected scales, if that needs no encoding."""

    def is_placed(self, member: Member) -> bool:
        """Whether it is known where a slide's vectors lie, as all but the role `slide` need."""
        return True

    def stored(self, files: VectorFiles, key: str) -> tuple[ArrayName, ...]:
        """The arrays that one slide must have."""
        return self.arrays

    def read(self, files: VectorFiles, key: str, projection: Projection | None) -> SlideVectors:
        """One slide's vectors as they are indexed."""
        places, vectors = self.arrays
        return SlideVectors(
            files.read(key, places), lambda rows: unit_rows(files.read(key, vectors, rows))
        )

    def indexed_rows(self, files: VectorFiles, key: str) -> Array | None:
        """The rows of one slide that go into the index, if not all do."""
        return None

    def indexed_count(self, count: int) -> int:
        """How many those are, of `count`."""
        return count

    def embed(self, opened: "OpenSet", query: Query, shrink: float) -> EmbeddedQuery:
        """A query's vectors, made as the set's own were."""
        raise NotImplementedError

    def picture_notes(self, opened: "OpenSet") -> tuple[str, ...]:
        """Any doubt that a picture which was just embedded was made as the set's vectors were."""
        return ()

    def embed_patch(self, chosen: EmbeddingSet, image: Pixels) -> Array:
        """One patch's features, made as those in the set's `bag` were."""
        raise NotImplementedError

    def search(self, opened: "OpenSet", query: Query, allowed: Array, k: int) -> Found:
        """The whole answer, from a kind that serves both `locate` and `similar` in one step."""
        raise NotImplementedError
