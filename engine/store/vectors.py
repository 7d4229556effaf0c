"""Immutable vector files: one folder of named arrays for each slide in each embedding set."""

import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.files import PARTIAL_SUFFIX, replacing


class VectorFiles:
    """Folders are named by a random key, so no text of the user's becomes a path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, arrays: Mapping[str, Array]) -> str:
        """Store arrays under a new key, wholly or not at all, and return the key."""
        key = uuid.uuid4().hex
        partial = self.folder / f"{key}{PARTIAL_SUFFIX}"
        try:
            partial.mkdir(parents=True)
            for name, array in arrays.items():
                with (partial / f"{name}.npy").open("wb") as file:
                    np.save(file, array, allow_pickle=False)
                    file.flush()
                    os.fsync(file.fileno())
            partial.rename(self.folder / key)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return key

    def has(self, key: str, name: str) -> bool:
        """Whether that array was stored."""
        return (self.folder / key / f"{name}.npy").exists()

    def read(self, key: str, name: str, rows: Array | None = None) -> Array:
        """One stored array, or only those `rows` of it."""
        return read_array(self.folder / key / f"{name}.npy", rows)

    def is_whole(self, key: str, needed: Iterable[str]) -> bool:
        """Whether the `needed` arrays are there, and every array is as long as it says."""
        try:
            for path in (self.folder / key).glob("*.npy"):
                np.load(path, mmap_mode="r")
        except (ValueError, EOFError):
            return False
        except OSError as error:
            # A drive's hiccup or a wrong permission is no damage, and must cost no vectors.
            raise SlideScoutError(
                f"{path} cannot be read ({error.strerror}). Check the drive."
            ) from error
        return all(self.has(key, name) for name in needed)

    def compact(self, key: str, name: str, array: Array, *, superseded: Iterable[str]) -> None:
        """Store a smaller form of some arrays, then drop them. A reader always finds one form."""
        with replacing(self.folder / key / f"{name}.npy") as partial, partial.open("wb") as file:
            np.save(file, array, allow_pickle=False)
        for old in superseded:
            (self.folder / key / f"{old}.npy").unlink(missing_ok=True)


def read_array(path: Path, rows: Array | None = None) -> Array:
    """One of the archive's .npy files, or only those `rows` of it."""
    try:
        stored = np.load(path, mmap_mode=None if rows is None else "r", allow_pickle=False)
        return np.asarray(stored if rows is None else stored[rows])
    except (OSError, ValueError, EOFError) as error:
        raise SlideScoutError(f"{path} is missing or damaged. Run `slidescout doctor`.") from error
