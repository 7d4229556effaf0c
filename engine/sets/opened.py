"""A set as a search sees it: its slides, their vectors and its index, level with the catalog."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import median_low

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.index.shards import Neighbours, Shard
from engine.index.vector_index import VectorIndex
from engine.notes import Remedy
from engine.records.regions import SlideFilter
from engine.records.sets import EmbeddingSet, Member
from engine.records.slides import SlideRecord
from engine.sets.kind import EmbeddedQuery, Kind, SlideVectors
from engine.sets.kinds import kind_of
from engine.sets.refitting import load_projection
from engine.sets.roles import no_places, region_sets, set_for
from engine.sets.scales import levels_of, working_mpp
from engine.slides.query import Query
from engine.store.columns import PATIENT_OR_ID, Columns
from engine.store.folder import Store
from engine.store.snapshot import Snapshot


class SetFiles:
    """A set's vector files and index under one projection. It outlasts added slides."""

    def __init__(self, store: Store, chosen: EmbeddingSet) -> None:
        self._files, self._kind = store.vectors, kind_of(chosen)
        self.projection = load_projection(store, chosen) if chosen.projection else None
        self.index = VectorIndex(
            store.index_folder(chosen),
            self.read_whole,
            paper_graph=self._kind.paper_graph,
            sketches=self._kind.sketched,
        )
        self.cached = lru_cache(256)(self.read)

    def read(self, key: str) -> SlideVectors:
        """One slide's vectors."""
        return self._kind.read(self._files, key, self.projection)

    def read_whole(self, key: str) -> tuple[Array, Array]:
        """Those of them that the index takes, with their places."""
        vectors, rows = self.read(key), self._kind.indexed_rows(self._files, key)
        return vectors.at(rows), vectors.places if rows is None else vectors.places[rows]


class Members:
    """A set's placed slides in order. It outlasts edits, so that the index sees no change."""

    def __init__(self, held: Mapping[str, Member], kind: Kind) -> None:
        self.source = held
        members = {slide_id: member for slide_id, member in held.items() if kind.is_placed(member)}
        self.positions = {slide_id: position for position, slide_id in enumerate(members)}
        self.shards = tuple(
            Shard(member.key, kind.indexed_count(member.count)) for member in members.values()
        )
        self.counts = np.array([member.count for member in members.values()])
        self.columns: Columns | None = None


class OpenSet:
    """A set at one moment. A slide is known by its position in `slides`."""

    def __init__(
        self, store: Store, snapshot: Snapshot, name: str, files: SetFiles, members: Members
    ) -> None:
        self.store, self.snapshot, self.files, self.members = store, snapshot, files, members
        self.embedding_set = snapshot.sets[name]
        self.kind, self.projection = kind_of(self.embedding_set), files.projection
        self.positions, self.shards, self.counts = members.positions, members.shards, members.counts

    @cached_property
    def slides(self) -> tuple[SlideRecord, ...]:
        """The records of the set's slides."""
        return tuple(map(self.snapshot.slides.__getitem__, self.positions))

    @cached_property
    def columns(self) -> Columns:
        """Their label columns."""
        self.members.columns = columns = Columns(self.slides, self.members.columns)
        return columns

    def position(self, slide_id: str) -> int:
        """The position of a slide that the user has named."""
        if self.snapshot.slide(slide_id).slide_id not in self.positions:
            if slide_id in self.members.source:
                raise no_places(slide_id)
            cause = f"{slide_id} is not in the set {self.embedding_set.name}."
            remedy = Remedy.ADD_TO_SET if self.kind.from_pixels else self.kind.how_to_add
            raise SlideScoutError(cause, remedy)
        return self.positions[slide_id]

    def passing(self, only: SlideFilter) -> Array:
        """For each slide, whether it passes a filter."""
        allowed = np.ones(len(self.shards), bool)
        for column, values in only.wanted:
            allowed &= self.columns.among(column, values)
        if only.left_out:
            allowed &= ~self.columns.among(PATIENT_OR_ID, only.left_out)
        if only.among is not None:
            allowed &= np.array([slide_id in only.among for slide_id in self.positions], bool)
        if only.in_slide is not None:
            allowed &= np.arange(len(allowed)) == self.positions.get(only.in_slide, -1)
        return allowed

    @cached_property
    def finest_common_mpp(self) -> float:
        """The finest scale that most slides have. Small images have finer ones than the set's."""
        mpp, sample = self.embedding_set.mpp, self._sample
        if self.kind.one_level:
            known = [at for at, slide in enumerate(self.slides) if slide.mpp]
            among = known or range(len(self.slides))
            some = among[:: len(among) // 16 + 1]
            scales = [self.vectors(at).levels[0] * working_mpp(self.slides[at]) for at in some]
            return float(median_low(scales))
        finest = sorted(levels_of(slide, mpp)[0] * working_mpp(slide) for slide in sample)
        return finest[min(len(finest) * 3 // 4, len(finest) - 1)]

    @cached_property
    def mostly_unscaled(self) -> bool:
        """Whether most slides state no scale, so that `finest_common_mpp` is only a guess."""
        return 2 * sum(slide.mpp is None for slide in self._sample) > len(self._sample)

    def vectors(self, position: int) -> SlideVectors:
        """One slide's vectors."""
        return self.files.cached(self.shards[position].key)

    def embed(self, query: Query, shrink: float) -> EmbeddedQuery:
        """The query's vectors, at `shrink` of its pixels to one."""
        return self.kind.embed(self, query, shrink)

    def nearest(
        self, vectors: Array, k: int, allowed: Array | None = None, *, quick: bool = False
    ) -> Neighbours:
        """Each vector's `k` nearest in the `allowed` slides, with their places as payload."""
        return self.files.index.search(self.shards, vectors, k, allowed, quick=quick)

    def update_index(self) -> None:
        """Take new slides into the FAISS files. Search is right without this, only slower."""
        self.files.index.update(self.shards)

    @property
    def _sample(self) -> tuple[SlideRecord, ...]:
        return self.slides[:: len(self.slides) // 200 + 1]


@dataclass(frozen=True)
class RegionSets:
    """The two sets of a region search. They are one for a kind that does both."""

    locate: OpenSet | None
    similar: OpenSet

    @property
    def one_step(self) -> bool:
        """Whether one set gives the whole answer, which then cannot be steered."""
        return self.locate is self.similar


class OpenSets:
    """Keeps each set open between searches. Only what has changed in the archive is read again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, OpenSet] = {}
        self._opening = threading.Lock()

    def similar(self, name: str | None = None) -> OpenSet:
        """The set of that name or method, or the one that finds similar tissue."""
        return self.open(set_for(self._store.catalog.snapshot(), "similar", name))

    def for_search(self, name: str | None = None, shown: Collection[str] = ()) -> RegionSets:
        """The sets that a search uses, as of one moment. It shows regions of the slides `shown`."""
        while True:
            locate, similar = region_sets(self._store.catalog.snapshot(), name, shown)
            second = self.open(similar)
            first = None if locate is None else self.open(locate)
            if first is None or first.snapshot is second.snapshot:
                return RegionSets(first, second)

    def open(self, chosen: EmbeddingSet) -> OpenSet:
        """A set as it stands now.

        While its first indexing run is under way, or after that was stopped, a set may have no
        projection. One is then fitted and stored here, so that its slides can be searched.
        """
        store, name, kind = self._store, chosen.name, kind_of(chosen)
        with self._opening:
            snapshot, before = store.catalog.snapshot(), self._open.get(name)
            if before and before.snapshot is snapshot:
                return before
            kind.follow_scales(store, chosen)
            if kind.learns and store.catalog.snapshot().embedding_set(name).projection is None:
                kind.settle(store, chosen)
            snapshot = store.catalog.snapshot()
            chosen, held = snapshot.embedding_set(name), snapshot.members[name]
            files = before.files if before and before.embedding_set == chosen else None
            members = before.members if before and before.members.source is held else None
            self._open[name] = OpenSet(
                store,
                snapshot,
                name,
                files or SetFiles(store, chosen),
                members or Members(held, kind),
            )
            return self._open[name]
