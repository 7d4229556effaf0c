"""Immutable vector files: one folder of named arrays for each slide in each set."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.files import PARTIAL_SUFFIX
from engine.notes import Remedy

ArrayName = Literal[
    "places",
    "pooled",
    "codes",
    "basis",
    "pairs",
    "anchors",
    "keypoints",
    "frames",
    "bag",
    "bag_boxes",
    "bag_microns",
]
"""Every array that a slide may have. docs/archive-format.md gives their shapes."""

_PER_ANCHOR: tuple[ArrayName, ...] = ("places", "pooled", "codes", "anchors")


class VectorFiles:
    """Folders are named by a random key, so no text of the user's becomes a path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, arrays: Mapping[ArrayName, Array]) -> str:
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

    def has(self, key: str, name: ArrayName) -> bool:
        """Whether that array was stored."""
        return (self.folder / key / f"{name}.npy").exists()

    def read(self, key: str, name: ArrayName, rows: Array | None = None) -> Array:
        """One stored array, or only those `rows` of it."""
        return read_array(self.folder / key / f"{name}.npy", rows)

    def bag(self, key: str) -> Array:
        """A slide's patch features."""
        return self.read(key, "bag")

    def boxes(self, key: str) -> Array | None:
        """Where those patches lie, if that is known."""
        return self.read(key, "bag_boxes") if self.has(key, "bag_boxes") else None

    def sizes(self, key: str) -> tuple[int, int]:
        """The bytes that grow with a slide's number of anchors, and the rest."""
        sizes = {path.stem: path.stat().st_size for path in (self.folder / key).glob("*.npy")}
        growing = sum(sizes.get(name, 0) for name in _PER_ANCHOR)
        return growing, sum(sizes.values()) - growing

    def is_whole(self, key: str, names: Iterable[ArrayName]) -> bool:
        """Whether those arrays are there, and every one is as long as it says."""
        try:
            for path in (self.folder / key / f"{name}.npy" for name in names):
                np.load(path, mmap_mode="r")
        except (ValueError, EOFError, FileNotFoundError):
            return False
        except OSError as error:
            # A drive's hiccup or a wrong permission is no damage, and must cost no vectors.
            raise SlideScoutError(
                f"{path} cannot be read ({error.strerror}). Check the drive."
            ) from error
        return True


# NumPy parses a header with `ast`, which two threads of Python 3.11 cannot use at once.
_PARSING_HEADER = threading.Lock()


def read_array(path: Path, rows: Array | None = None) -> Array:
    """One of the archive's .npy files, or only those `rows` of it."""
    try:
        with _PARSING_HEADER:
            stored = np.load(path, mmap_mode=None if rows is None else "r", allow_pickle=False)
        return np.asarray(stored if rows is None else stored[rows])
    except (OSError, ValueError, EOFError) as error:
        raise SlideScoutError(f"{path} is missing or damaged.", Remedy.REPAIR) from error
