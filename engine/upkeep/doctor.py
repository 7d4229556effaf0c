"""Checking an archive, and repairing what can be derived."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from engine.errors import SlideScoutError
from engine.ingest.encoding import save_previews
from engine.ingest.indexing import index_slides
from engine.notes import Remedy
from engine.pictures import is_in_place, open_indexed
from engine.records.findings import Finding
from engine.records.sets import EmbeddingSet
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSets
from engine.sets.refitting import load_projection
from engine.sets.roles import roles_of
from engine.sets.scales import is_stale
from engine.sets.teachers import why_make_again
from engine.slides.tissue import detect_tissue
from engine.store.catalog import outdated_setting
from engine.store.database import Database
from engine.store.folder import Store
from engine.store.migrations import FORMAT_VERSION
from engine.store.sweep import sweep, unused_uploads
from engine.wording import OUTDATED_MODEL, some_of


def restore_catalog(folder: Path) -> Finding:
    """Replace a catalog that is missing, damaged or out of date with the archive's own copy."""
    database = Database(folder.expanduser().resolve())
    if database.is_sound():
        return Finding("Catalog", "ok", "It is sound, so it was not replaced.")
    made = datetime.fromtimestamp(database.restore())
    store, detail = Store(folder), f"Restored as it was on {made:%Y-%m-%d at %H:%M}."
    # Uploads that came after the copy would be taken for leftovers.
    if later := unused_uploads(store):
        recovered = store.uploads / "recovered"
        recovered.mkdir(exist_ok=True)
        for upload in later:
            upload.rename(recovered / f"{upload.name}-{uuid.uuid4().hex[:4]}")
        detail += f" Later uploads are in {recovered}: index that folder."
    return Finding("Catalog", "repaired", detail)


class Doctor:
    """Repairs never touch a slide's file or its labels."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def check_and_repair(self) -> Iterator[Finding]:
        """Check the whole archive, mending as it goes."""
        store = self._store
        snapshot = store.catalog.snapshot()
        summary = f"{store.folder}: format {FORMAT_VERSION}, {len(snapshot.slides):,} slides"
        yield Finding("Archive", "ok", summary)
        if store.read_only:
            yield Finding("Archive", "ok", "It is read-only: nothing in it is checked or mended.")
            return
        yield from self._slide_files()
        for slide in snapshot.slides.values():
            for dispute in slide.disputes:
                yield Finding(slide.slide_id, "problem", dispute)
        for name, one in snapshot.sets.items():
            if reason := why_make_again(snapshot, one):
                yield Finding(name, "problem", reason)
            if outdated_setting(name) in snapshot.settings:
                yield Finding(name, "problem", OUTDATED_MODEL)
        for embedding_set in snapshot.sets.values():
            try:
                yield from self._projection(embedding_set)
                yield from self._vectors(store.catalog.snapshot().sets[embedding_set.name])
                if roles_of(store.catalog.snapshot(), embedding_set) != ("slide",):
                    yield from self._index(embedding_set)
            except SlideScoutError as error:
                yield Finding(embedding_set.name, "problem", str(error))
        if orphans := sweep(store):
            yield Finding("Leftovers", "repaired", f"Deleted {orphans:,} files of stopped runs.")
        store.database.keep_copy()

    def _slide_files(self) -> Iterator[Finding]:
        store, away, drawn = self._store, [], []
        for slide in store.catalog.snapshot().slides.values():
            previews = store.previews_of(slide)
            if slide.has_pixels and not is_in_place(store, slide):
                away.append(slide.path)
            elif slide.has_pixels and not all(path.exists() for path in previews):
                try:
                    with open_indexed(store, slide) as opened:
                        save_previews(detect_tissue(opened), previews)
                    drawn.append(slide.slide_id)
                except SlideScoutError as error:
                    yield Finding("Thumbnails", "problem", str(error))
        if away:
            remedy = "Mount their drive, or index the folder where they are now."
            yield Finding(
                "Slide files", "problem", f"Missing or changed: {some_of(away)}. {remedy}"
            )
        if drawn:
            yield Finding("Thumbnails", "repaired", f"Drew those of {some_of(drawn)} again.")

    def _vectors(self, embedding_set: EmbeddingSet) -> Iterator[Finding]:
        """Damaged vectors are encoded again where the slide is at hand, and else dropped."""
        store, name, kind = self._store, embedding_set.name, kind_of(embedding_set)
        snapshot = store.catalog.snapshot()
        members = snapshot.members[name]
        files = store.vectors
        damaged = [
            s for s, m in members.items() if not files.is_whole(m.key, kind.stored(files, m.key))
        ]
        if damaged:
            store.catalog.drop_members(name, damaged)
        stale = []
        if kind.from_pixels:
            stale = [s for s, member in members.items() if is_stale(snapshot.slides[s], member)]
            slides = [snapshot.slides[slide_id] for slide_id in damaged + stale]
            if at_hand := [slide for slide in slides if is_in_place(store, slide)]:
                index_slides(store, at_hand, [embedding_set])
        now = store.catalog.snapshot().members[name]
        if mended := [s for s in damaged + stale if now.get(s) not in (None, members[s])]:
            yield Finding(name, "repaired", f"Encoded {some_of(mended)} again.")
        if lost := [slide_id for slide_id in damaged if slide_id not in now]:
            remedy = "Index or import their files again; their labels are kept."
            yield Finding(name, "problem", f"The vectors of {some_of(lost)} were damaged. {remedy}")
        if not damaged:
            yield Finding(name, "ok", f"The vectors of {len(members):,} slides are whole.")

    def _projection(self, embedding_set: EmbeddingSet) -> Iterator[Finding]:
        name = embedding_set.name
        if embedding_set.projection is None:
            return
        try:
            load_projection(self._store, embedding_set)
        except SlideScoutError:
            if embedding_set.frozen:
                raise SlideScoutError(
                    f"The projection in {self._store.set_folder(name)} is lost, and this set is "
                    "too large to keep what it was fitted on. Restore that folder from a copy.",
                    Remedy.REMOVE_SET,
                ) from None
            # A set with no projection gets one at its next use, which is later in this check.
            self._store.catalog.save_set(replace(embedding_set, projection=None, fitted_on=0))
            yield Finding(name, "repaired", "Fitted the projection again.")

    def _index(self, chosen: EmbeddingSet) -> Iterator[Finding]:
        if self._store.catalog.snapshot().members[chosen.name]:
            opened = OpenSets(self._store).open(chosen)
            index = opened.files.index
            status: Literal["ok", "repaired"] = "repaired" if index.verify() else "ok"
            index.repair(opened.shards)
            yield Finding(chosen.name, status, f"Index: {index.describe(opened.shards)}")
