"""Deleting files that the catalog does not name: those of removed slides and of killed runs."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from engine.files import PARTIAL_SUFFIX
from engine.store.folder import Store

_OWN_NAME = re.compile(r"[0-9a-f]{32,64}(\.jpg|\.png|\.partial(\.wal)?)?")


def sweep(store: Store) -> int:
    """Delete orphaned files and return their number. Does nothing while a writer is at work."""
    with store.without_writers() as quiet:
        if not quiet:
            return 0
        snapshot = store.catalog.snapshot()
        keys = {member.key for members in snapshot.members.values() for member in members.values()}
        contents = {slide.content_id for slide in snapshot.slides.values()}
        orphans = [
            *(path for path in _own_files(store.vectors.folder) if path.name not in keys),
            *(path for path in _own_files(store.previews) if path.stem not in contents),
            *(path for path in _own_files(store.folder) if PARTIAL_SUFFIX in path.name),
        ]
        for path in orphans:
            delete_path(path)
        return len(orphans)


def _own_files(folder: Path) -> list[Path]:
    """Only names of the archive's own making: its folder may hold the user's files too."""
    return [path for path in folder.glob("*") if _OWN_NAME.fullmatch(path.name)]


def delete_path(path: Path) -> None:
    """Delete a file or folder if possible. What Windows holds open is left for the next sweep."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
