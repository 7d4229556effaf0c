"""Removing slides, so that no file of the archive holds anything of them."""

import logging
from collections.abc import Sequence

from engine.errors import SlideScoutError
from engine.ingest.outcomes import discard_pictures
from engine.ingest.tables import forget_patients
from engine.records.sets import EmbeddingSet
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSets
from engine.sets.teachers import why_make_again
from engine.store.catalog import outdated_setting
from engine.store.folder import Store
from engine.store.removals import ERASURE_DUE
from engine.store.sweep import delete_path, sweep

_log = logging.getLogger(__name__)


def remove_slides(store: Store, slide_ids: Sequence[str]) -> tuple[str, ...]:
    """Remove slides with all that derives from them, and return notes on what must be trained."""
    before = store.catalog.snapshot()
    slides = [before.slide(slide_id) for slide_id in slide_ids]
    if not slides:
        return ()
    forget_patients(store, slides)
    # Named here, since a sweep deletes nothing while another process is writing.
    for key in store.catalog.remove(slide_ids):
        delete_path(store.vectors.folder / key)
    for slide in slides:
        for preview in store.previews_of(slide):
            delete_path(preview)
        for path in (slide.path, *slide.provenance.other_paths):
            _discard_upload(store, path)
    finish_erasure(store)
    after = store.catalog.snapshot()
    tainted = [
        reason
        for one in after.sets.values()
        if (reason := why_make_again(after, one)) and not why_make_again(before, one)
    ]
    return tuple(tainted) + tuple(
        f"The model of {name} learnt from a removed slide. Train it again."
        for name in after.sets
        if outdated_setting(name) in after.settings.keys() - before.settings.keys()
    )


def finish_erasure(store: Store) -> None:
    """Clear every file of what the catalog has lost. After a kill, the next use does this."""
    due = store.catalog.snapshot().settings.get(ERASURE_DUE)
    if due is None or store.read_only:
        return
    if upgraded := due == "format 1":
        _log.warning("This archive is from release 1, so its indexes are built again, once.")
    sweep(store)
    discard_pictures(store)
    if store.worker_log.exists():
        store.worker_log.write_bytes(b"")
    for chosen in store.catalog.snapshot().sets.values():
        # Format 1 kept the keypoints' index with the anchors.
        delete_path(store.cache_folder(chosen.name) / "keypoints")
        if not _purge(store, chosen, upgraded):
            delete_path(store.cache_folder(chosen.name))
    store.database.rewrite()
    store.catalog.end_erasure(due)
    store.database.keep_copy()


def _purge(store: Store, chosen: EmbeddingSet, upgraded: bool) -> bool:
    """Whether the set has an index that is now clean. A damaged one can be built again later."""
    kind = kind_of(chosen)
    try:
        kind.settle(store, chosen)
        is_indexed = kind.indexed and (upgraded or store.cache_folder(chosen.name).exists())
        if not (is_indexed and store.catalog.snapshot().members[chosen.name]):
            return False
        opened = OpenSets(store).open(chosen)
        opened.files.index.purge(opened.shards)
    except SlideScoutError:
        return False
    return True


def _discard_upload(store: Store, stored: str) -> None:
    """An upload is the archive's own copy. Any other file is the user's."""
    path = store.folder / stored
    held = (slide.path for slide in store.catalog.snapshot().slides.values())
    if path.is_relative_to(store.uploads) and stored not in held:
        delete_path(path)
