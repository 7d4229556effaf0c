"""A segment's own copy of its vectors and payload, for exact scores."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.index.ranking import Ranked, scan

# For unit vectors, 16-bit fixed point is as fine as half precision and far quicker to widen.
UNIT = 32767
VALUES_AT_ONCE = 1 << 20
SAMPLE_QUERIES = 32


@dataclass(frozen=True)
class RowLayout:
    """How many numbers a row's vector and payload hold."""

    width: int
    payload_width: int

    @property
    def record(self) -> np.dtype[Any]:
        """One row on disk."""
        return np.dtype(
            [("vector", "<i2", (self.width,)), ("payload", "<f4", (self.payload_width,))]
        )

    @property
    def block(self) -> int:
        """How many rows to work on at a time."""
        return max(1, VALUES_AT_ONCE // self.width)

    def pack(self, vectors: Array, payload: Array) -> bytes:
        """Rows as they are stored."""
        records = np.empty(len(vectors), self.record)
        records["vector"] = np.rint(np.clip(np.asarray(vectors, np.float32), -1, 1) * UNIT)
        records["payload"] = payload
        return records.tobytes()


class RowFile:
    """Rows mapped from disk, so that only those read take memory, and only while it is spare."""

    def __init__(self, path: Path, layout: RowLayout) -> None:
        self.path, self.layout = path, layout
        with path.open("rb") as file:
            scattered = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            in_order = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if hasattr(mmap, "MADV_RANDOM"):
            scattered.madvise(mmap.MADV_RANDOM)  # Reading ahead of single rows would be wasted.
        self._scattered = np.frombuffer(scattered, layout.record)
        self._in_order = np.frombuffer(in_order, layout.record)

    def __len__(self) -> int:
        return len(self._scattered)

    def payload(self, rows: Array) -> Array:
        """The payload of those rows."""
        return self._scattered["payload"][rows]

    def rescore(self, queries: Array, candidates: Array) -> Ranked:
        """Exact scores for each query's candidate rows, left in their order."""
        scores = np.empty(candidates.shape, np.float32)
        step = max(1, self.layout.block // candidates.shape[1])
        for start in range(0, len(queries), step):
            batch = slice(start, start + step)
            vectors = _vectors(self._scattered.take(candidates[batch]))
            scores[batch] = np.einsum("qcd,qd->qc", vectors, queries[batch])
        return Ranked(np.where(candidates < 0, np.float32(-np.inf), scores), candidates)

    def scan(self, queries: Array, k: int, allowed: Array | None = None) -> Ranked:
        """Exact search of every allowed row."""
        return scan(self._allowed_blocks(allowed), queries, k)

    def blocks(self) -> Iterator[Array]:
        """All vectors in order, read and not mapped, so that a build's memory stays small."""
        with self.path.open("rb") as file:
            while data := file.read(self.layout.block * self.layout.record.itemsize):
                yield _vectors(np.frombuffer(data, self.layout.record))

    def sample(self, count: int) -> Array:
        """About that many vectors, spread over the file and the same every time."""
        random = np.random.default_rng(0)
        share = count / len(self)
        return np.vstack([block[random.random(len(block)) < share] for block in self.blocks()])

    def sample_queries(self) -> Array:
        """A few of the file's own vectors, with which to check an index."""
        return _vectors(self._scattered[:: max(1, len(self) // SAMPLE_QUERIES)])

    def _allowed_blocks(self, allowed: Array | None) -> Iterator[tuple[Array, Array]]:
        rows = np.arange(len(self)) if allowed is None else np.flatnonzero(allowed)
        for start in range(0, len(rows), self.layout.block):
            block = rows[start : start + self.layout.block]
            yield block, _vectors(self._in_order.take(block))


def _vectors(records: Array) -> Array:
    return np.multiply(records["vector"], np.float32(1 / UNIT), dtype=np.float32)


def scan_cost(rows: int, queries: int) -> float:
    """The work of an exact scan, counted in scores; fetching a row costs about as much as 40."""
    return rows * (40.0 + queries)
