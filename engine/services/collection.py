"""Listing, labelling and removing an archive's slides and sets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path

from engine.exchange.matching import match_labels
from engine.exchange.tables import read_label_table
from engine.ingest.labels import save_match, with_labels
from engine.ingest.staleness import stale_by_set
from engine.limits import check_mpp
from engine.records.slides import EmbeddingSet, SlideInfo, SlideLabels, SlideRecord
from engine.regions.libraries import Libraries
from engine.sets.roles import region_sets
from engine.store.folder import Store
from engine.store.sweep import delete_path, sweep, sweep_uploads
from engine.wording import some_of


class Collection:
    """What the archive holds, and changes to it other than encoding."""

    def __init__(self, store: Store, libraries: Libraries) -> None:
        self._store, self._libraries = store, libraries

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
        values.update(
            path=self.path_of(slide), columns=dict(slide.columns), warnings=slide.cautions
        )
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
        match = match_labels(read_label_table(table), slides, self._store.folder)
        overwritten = save_match(self._store, match, "table")
        self._store.database.keep_copy()
        summary = f"{table.name} matched {len(match.labels):,} of {len(slides):,} slides."
        return (summary, *match.notes, *overwritten, *self._rescale_notes())

    def edit(self, slide_id: str, labels: SlideLabels) -> tuple[str, ...]:
        """See `Archive.edit`."""
        self.slide(slide_id)
        check_mpp(labels.mpp, f"The scale of {slide_id}")
        self._store.catalog.edit({slide_id: partial(with_labels, labels=labels)})
        return self._rescale_notes()

    @contextmanager
    def receiving(self) -> Iterator[Path]:
        """The folder for uploads. One that no job or slide has taken up by the end is deleted."""
        try:
            with self._store.lock("uploads"):
                yield self._store.uploads
        finally:
            sweep_uploads(self._store)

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

    def _rescale_notes(self) -> tuple[str, ...]:
        stale = self.stale_slides()
        if not stale:
            return ()
        return (f"The scale of {some_of(stale)} has changed. Index again to encode at that scale.",)
