"""Knowing a weights file by its content, so that it may move but never be swapped."""

import hashlib
from functools import cache
from pathlib import Path

from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.records.sets import EmbeddingSet


def weights_stamp(path: Path) -> tuple[int, int]:
    """The size and date of a readable file, which show when another has taken its name."""
    try:
        path.open("rb").close()
        status = path.stat()
    except OSError as error:
        raise SlideScoutError(
            f"{path}: the weights cannot be read ({error.strerror}).", Remedy.GIVE_WEIGHTS
        ) from error
    return status.st_size, status.st_mtime_ns


def weights_digest(path: Path) -> str:
    """Eight hex digits of the file's SHA-256."""
    return _digest(path, weights_stamp(path))


def check_weights(embedding_set: EmbeddingSet) -> None:
    """Refuse a weights file other than the one whose digest is in the set's name."""
    path = embedding_set.weights_path
    if path is not None and weights_digest(path) not in embedding_set.name:
        raise SlideScoutError(
            f"{path} is no longer the file that {embedding_set.name} was encoded with. Put that "
            "file back, or name its new place.",
            Remedy.GIVE_WEIGHTS,
        )


@cache
def _digest(path: Path, stamp: tuple[int, int]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]
