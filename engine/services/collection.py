"""Listing, labelling and removing an archive's slides and sets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path

from engine.exchange.tables import read_label_table
from engine.ingest.labels import match_table, save_labels, with_labels
from engine.ingest.staleness import stale_by_set
from engine.limits import check_mpp
from engine.records import REGION_METHODS, EmbeddingSet, SlideInfo, SlideLabels, SlideRecord
from engine.regions.libraries import Libraries
from engine.regions.sets import choose_region_set, region_sets
from engine.store.catalog import DEFAULT_REGION_SET
from engine.store.folder import Store
from engine.store.sweep import delete_path, sweep
from engine.wording import some_of


class Collection:
    """What the archive holds, and changes to it other than encoding."""

    def __init__(self, store: Store, libraries: Libraries) -> None:
        self._store, self._libraries = store, libraries
        self.uploads = store.uploads

    def revision(self) -> str:
        """A mark that changes whenever the archive does, for caches."""
        return self._store.database.revision()

    def slides(self) -> list[SlideRecord]:
        """Every slide's record, by id."""
        return list(self._store.catalog.snapshot().slides.values())

    def slide(self, slide_id: str) -> SlideRecord:
        """One slide's record."""
        return self._store.catalog.snapshot().slide(slide_id)

    def describe(self, slide: SlideRecord) -> SlideInfo:
        """The public part of a record."""
        values = {field.name: getattr(slide, field.name) for field in fields(SlideInfo)}
        values.update(path=self.path_of(slide), columns=dict(slide.columns))
        return SlideInfo(**values)

    def sets(self) -> list[EmbeddingSet]:
        """Every embedding set, by name."""
        return list(self._store.catalog.snapshot().sets.values())

    def region_sets(self) -> list[EmbeddingSet]:
        """The sets that region search can use, the default first."""
        return region_sets(self._store.catalog.snapshot())

    def path_of(self, slide: SlideRecord) -> Path:
        """Where the slide's file should be."""
        return self._store.path_of(slide)

    def apply_labels(self, table: Path) -> tuple[str, ...]:
        """See `Archive.apply_labels`."""
        slides = self.slides()
        match = match_table(read_label_table(table), slides)
        overwritten = save_labels(self._store, match.labels)
        summary = f"{table.name} matched {len(match.labels):,} of {len(slides):,} slides."
        return (summary, *match.notes, *overwritten, *self._rescale_notes())

    def edit(self, slide_id: str, labels: SlideLabels) -> tuple[str, ...]:
        """See `Archive.edit`."""
        self.slide(slide_id)
        check_mpp(labels.mpp, f"The scale of {slide_id}")
        self._store.catalog.edit({slide_id: partial(with_labels, labels=labels, source="edited")})
        return self._rescale_notes()

    def remove(self, slide_ids: Sequence[str]) -> None:
        """See `Archive.remove`."""
        store = self._store
        paths = [store.path_of(self.slide(name)) for name in slide_ids]
        store.catalog.remove(slide_ids)
        for path in paths:
            self.discard_upload(path)
        sweep(store)
        snapshot = store.catalog.snapshot()
        for name, members in snapshot.members.items():
            if not members:
                delete_path(store.cache_folder(name))
            elif snapshot.sets[name].method in REGION_METHODS:
                self._libraries.get(name).update_indexes()

    def discard_upload(self, path: Path) -> None:
        """Delete a file if it is an upload, the archive's own copy. Any other is the user's."""
        if path.resolve().is_relative_to(self.uploads.resolve()):
            delete_path(path)
            with suppress(OSError):
                path.parent.rmdir()

    def remove_set(self, name: str) -> None:
        """Delete an embedding set with its vectors and model. Slides and labels stay."""
        store = self._store
        store.catalog.snapshot().embedding_set(name)
        store.catalog.remove_set(name)
        delete_path(store.cache_folder(name))
        delete_path(store.set_folder(name))
        sweep(store)

    def vector_counts(self, set_name: str) -> dict[str, int]:
        """How many vectors each slide has in that set."""
        members = self._store.catalog.snapshot().members.get(set_name, {})
        return {slide_id: member.count for slide_id, member in members.items()}

    def stale_slides(self) -> list[str]:
        """Slides whose scale was corrected after they were encoded."""
        stale = stale_by_set(self._store.catalog.snapshot())
        return sorted({slide.slide_id for _, slides in stale for slide in slides})

    def describe_index(self, name: str) -> str:
        """The size and kind of a region set's index, in a few words."""
        chosen = self._store.catalog.snapshot().embedding_set(name)
        if chosen.method == "dense" and chosen.projection is None:
            # Opening it now would fit the projection, for a caller who may not even search.
            return "being built"
        library = self._libraries.get(name)
        return str(library.vectors.anchor_index.describe(library.anchor_shards))

    def default_set(self) -> EmbeddingSet | None:
        """The set that region search uses, or None while there is none."""
        return next(iter(self.region_sets()), None)

    def make_default(self, name: str) -> None:
        """Have region search and indexing use this set unless told otherwise."""
        chosen = choose_region_set(self._store.catalog.snapshot(), name, self._store.folder)
        self._store.catalog.set_setting(DEFAULT_REGION_SET, chosen.name)

    def _rescale_notes(self) -> tuple[str, ...]:
        stale = self.stale_slides()
        if not stale:
            return ()
        return (f"The scale of {some_of(stale)} has changed. Index again to encode at that scale.",)
