"""Deleting files that the catalog does not name: those of removed slides and of killed runs."""

import shutil
from contextlib import suppress
from pathlib import Path

from engine.files import PARTIAL_SUFFIX
from engine.store.folder import Store, own_files
from engine.store.jobs import JobTable


def sweep(store: Store) -> int:
    """Delete orphaned files and return their number. While a writer is at work, only uploads."""
    deleted = sweep_uploads(store)
    with store.without_writers() as quiet:
        if not quiet:
            return deleted
        snapshot = store.catalog.snapshot()
        keys = {member.key for members in snapshot.members.values() for member in members.values()}
        contents = {slide.content_id for slide in snapshot.slides.values()}
        orphans = [
            *(path for path in own_files(store.vectors.folder) if path.name not in keys),
            *(path for path in own_files(store.previews) if path.stem not in contents),
        ]
        for path in orphans:
            delete_path(path)
        store.catalog.forget_removals()
        with store.lock("database"):  # Or a copy of the catalog may be half made.
            for path in own_files(store.folder):
                if PARTIAL_SUFFIX in path.name:
                    delete_path(path)
        return deleted + len(orphans)


def sweep_uploads(store: Store) -> int:
    """An upload is kept for as long as it is a slide's file, or a job under way needs it."""
    with store.lock("uploads"):
        if not (unused := unused_uploads(store)):
            return 0
        JobTable(store.database).retire([folder.name for folder in unused])
        for folder in unused:
            delete_path(folder)
        return len(unused)


def unused_uploads(store: Store) -> list[Path]:
    """The folders, one an upload, that neither a slide nor a job needs."""
    if not (folders := own_files(store.uploads)):
        return []
    # Jobs first: one that ends in between has made its upload a slide's by then.
    pending = "".join(job.arguments for job in JobTable(store.database).latest(0))
    paths = (slide.path.split("/") for slide in store.catalog.snapshot().slides.values())
    held = {parts[1] for parts in paths if parts[0] == store.uploads.name}
    return [path for path in folders if path.name not in held and path.name not in pending]


def delete_path(path: Path) -> None:
    """Delete a file or folder if possible. What Windows holds open is left for the next sweep."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
