"""Removing slides, so that no file of the archive holds anything of them."""

from collections.abc import Sequence

from engine.errors import SlideScoutError
from engine.records.slides import REGION_METHODS
from engine.regions.libraries import Libraries
from engine.sets.refitting import refit_if_due
from engine.store.catalog import outdated_setting
from engine.store.folder import Store
from engine.store.removals import ERASURE_DUE
from engine.store.sweep import delete_path, sweep


def remove_slides(store: Store, slide_ids: Sequence[str]) -> tuple[str, ...]:
    """Remove slides with all that derives from them, and return notes on what must be trained."""
    before = store.catalog.snapshot()
    slides = [before.slide(slide_id) for slide_id in slide_ids]
    if not slides:
        return ()
    # Named here, since a sweep deletes nothing while another process is writing.
    for key in store.catalog.remove(slide_ids):
        delete_path(store.vectors.folder / key)
    for slide in slides:
        delete_path(store.thumbnail_path(slide.content_id))
        delete_path(store.mask_path(slide.content_id))
        for path in (slide.path, *slide.provenance.other_paths):
            _discard_upload(store, path)
    finish_erasure(store)
    after = store.catalog.snapshot()
    return tuple(
        f"The model of {name} learnt from a removed slide. Train it again."
        for name in after.sets
        if outdated_setting(name) in after.settings.keys() - before.settings.keys()
    )


def finish_erasure(store: Store) -> None:
    """Clear every file of what the catalog has lost. After a kill, the next use does this."""
    due = store.catalog.snapshot().settings.get(ERASURE_DUE)
    if due is None or store.read_only:
        return
    sweep(store)
    if store.worker_log.exists():
        store.worker_log.write_bytes(b"")
    snapshot = store.catalog.snapshot()
    for name, members in snapshot.members.items():
        try:
            refit_if_due(store, name)
            if not members:
                delete_path(store.cache_folder(name))
            elif snapshot.sets[name].method in REGION_METHODS:
                for index, shards in Libraries(store).get(name).indexes().values():
                    index.purge(shards)
        except SlideScoutError:  # A damaged set, or a full disk: it can be built again later.
            delete_path(store.cache_folder(name))
    store.database.rewrite()
    store.catalog.end_erasure(due)
    store.database.keep_copy()


def _discard_upload(store: Store, stored: str) -> None:
    """An upload is the archive's own copy. Any other file is the user's."""
    path = store.folder / stored
    held = (slide.path for slide in store.catalog.snapshot().slides.values())
    if path.is_relative_to(store.uploads) and stored not in held:
        delete_path(path)
