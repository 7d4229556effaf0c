"""Keeping each region set's library level with the catalog."""

import threading

from engine.sets.opened import RegionLibrary
from engine.sets.refitting import refit_if_due
from engine.regions.set_vectors import SetVectors
from engine.sets.roles import choose_region_set
from engine.store.folder import Store


class Libraries:
    """The current library of each region set, made again only when the archive changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._current: dict[str, RegionLibrary] = {}
        self._making = threading.Lock()

    def get(self, name: str | None = None) -> RegionLibrary:
        """The library of the named set, or of the archive's default.

        While a set's first indexing run is under way, or after it was stopped, the set has no
        projection. One is then fitted and stored here, so that its slides can be searched.
        """
        with self._making:
            snapshot = self._store.catalog.snapshot()
            embedding_set = choose_region_set(snapshot, name, self._store.folder)
            name = embedding_set.name
            if embedding_set.method == "dense" and embedding_set.projection is None:
                refit_if_due(self._store, name)
                snapshot = self._store.catalog.snapshot()
                embedding_set = snapshot.sets[name]
            before = self._current.get(name)
            if before is None or before.snapshot is not snapshot:
                reusable = before and before.embedding_set.projection == embedding_set.projection
                vectors = before.vectors if before and reusable else None
                self._current[name] = RegionLibrary(
                    self._store, snapshot, name, vectors or SetVectors(self._store, embedding_set)
                )
            return self._current[name]
