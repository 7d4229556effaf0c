"""A segment: immutable files that index a group of shards."""

import contextlib
import os
import zlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from engine.index.rows import RowLayout

SUFFIXES = ROWS, INDEX, CODES, CELLS = ".rows", ".faiss", ".codes", ".cells"
# Reading a larger file through at every start would be slow, so its size and date vouch for it.
ALWAYS_READ_BYTES = 64 << 20

Stamp = tuple[str, int, int]
"""A file's name, size and modification time."""
Listing = frozenset[Stamp]


class Kind(StrEnum):
    """How a segment is searched."""

    FLAT = "flat"
    PAPER_GRAPH = "HNSW (URICA)"
    IVF = "IVF"
    SKETCH = "IVF of sketches"


@dataclass(frozen=True)
class SealedFile:
    """What a file was like when it was written."""

    name: str
    size: int
    modified_ns: int
    checksum: int

    @classmethod
    def of(cls, path: Path) -> "SealedFile":
        """Seal a file as it is now."""
        status = path.stat()
        return cls(path.name, status.st_size, status.st_mtime_ns, _checksum(path))

    def is_intact(self, folder: Path, *, thorough: bool) -> bool:
        """Whether the file is unchanged; unless `thorough`, a large one is read only if touched."""
        path = folder / self.name
        try:
            status = path.stat()
            touched = status.st_mtime_ns != self.modified_ns
            if status.st_size != self.size:
                return False
            if self.size > ALWAYS_READ_BYTES and not touched and not thorough:
                return True
            if _checksum(path) != self.checksum:
                return False
        except OSError:
            return False
        if touched and self.size > ALWAYS_READ_BYTES:
            # A copied archive has new dates. Putting them back spares the next start this reading.
            with contextlib.suppress(OSError):
                os.utime(path, ns=(status.st_atime_ns, self.modified_ns))
        return True


@dataclass(frozen=True)
class Segment:
    """Its rows are those of the shards under `keys`, in that order."""

    name: str
    kind: Kind
    layout: RowLayout
    keys: tuple[str, ...]
    counts: tuple[int, ...]
    files: tuple[SealedFile, ...]

    @property
    def rows(self) -> int:
        """How many rows it holds, those of removed shards too."""
        return sum(self.counts)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
