"""Knowing a weights file by its content, so that it may move but never be swapped."""

import hashlib
from functools import cache
from pathlib import Path

from engine.errors import SlideScoutError
from engine.records.sets import EmbeddingSet


def weights_digest(path: Path) -> str:
    """Eight hex digits of the file's SHA-256."""
    try:
        status = path.stat()
        return _digest(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise SlideScoutError(
            f"{path}: the weights cannot be read ({error.strerror}). Give the file to "
            "`slidescout index` with --weights."
        ) from error


def check_weights(embedding_set: EmbeddingSet) -> None:
    """Refuse a weights file other than the one whose digest is in the set's name."""
    path = embedding_set.weights_path
    if path is not None and weights_digest(path) not in embedding_set.name:
        raise SlideScoutError(
            f"{path} is no longer the file that {embedding_set.name} was encoded with. Put that "
            "file back, or give it to `slidescout index` with --weights."
        )


@cache
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]
