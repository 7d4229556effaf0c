"""A segment's payload and, unless it holds sketches, its vectors for exact scores."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.index.ranking import Ranked, scan

VALUES_AT_ONCE = 1 << 20
SAMPLE_QUERIES = 32


@dataclass(frozen=True)
class RowLayout:
    """How many numbers a row's vector and payload hold.

    A vector is whole multiples of a step of its own. At one byte a value, a cosine is right to
    about 0.001.
    """

    width: int
    payload_width: int
    value_bytes: int = 1

    @property
    def record(self) -> np.dtype[Any]:
        """One row on disk."""
        vector = [("vector", f"<i{self.value_bytes}", (self.width,)), ("step", "<f4", (1,))]
        return np.dtype(
            [*(vector if self.width else []), ("payload", "<f4", (self.payload_width,))]
        )

    @property
    def block(self) -> int:
        """How many rows to work on at a time."""
        return max(1, VALUES_AT_ONCE // self.width)

    def pack(self, vectors: Array, payload: Array) -> bytes:
        """Rows as they are stored."""
        records = np.empty(len(vectors), self.record)
        vectors, largest = np.asarray(vectors, np.float32), np.iinfo(records["vector"].dtype).max
        records["step"] = np.abs(vectors).max(axis=1, keepdims=True) / largest + 1e-12
        records["vector"] = np.rint(vectors / records["step"])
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

    def scores(self, queries: Array, askers: Array, rows: Array) -> Array:
        """The exact score of each row for the query whose number stands beside it."""
        scores = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), self.layout.block):
            batch = slice(start, start + self.layout.block)
            vectors = _vectors(self._scattered.take(rows[batch]))
            scores[batch] = np.einsum("rd,rd->r", vectors, queries[askers[batch]])
        return scores

    def rescore(self, queries: Array, candidates: Array) -> Ranked:
        """Exact scores for each query's candidate rows, left in their order."""
        scores, real = np.full(candidates.shape, -np.inf, np.float32), candidates >= 0
        scores[real] = self.scores(queries, np.nonzero(real)[0], candidates[real])
        return Ranked(scores, candidates)

    def scan(self, queries: Array, k: int, among: Array | None = None) -> Ranked:
        """Exact search of those rows, or of all."""
        rows, size = np.arange(len(self)) if among is None else among, self.layout.block
        blocks = (rows[start : start + size] for start in range(0, len(rows), size))
        return scan(((part, _vectors(self._in_order.take(part))) for part in blocks), queries, k)

    def blocks(self) -> Iterator[Array]:
        """All vectors in order."""
        return map(_vectors, read_records(self.path, self.layout))

    def sample(self, count: int) -> Array:
        """About that many vectors, spread over the file and the same every time."""
        random = np.random.default_rng(0)
        share = count / len(self)
        return np.vstack([block[random.random(len(block)) < share] for block in self.blocks()])

    def sample_queries(self) -> Array:
        """A few of the file's own vectors, with which to check an index."""
        return _vectors(self._scattered[:: max(1, len(self) // SAMPLE_QUERIES)])


def read_records(path: Path, layout: RowLayout) -> Iterator[Array]:
    """A file's rows in blocks, read and not mapped, so that a build's memory stays small."""
    with path.open("rb") as file:
        while data := file.read(layout.block * layout.record.itemsize):
            yield np.frombuffer(data, layout.record)


def _vectors(records: Array) -> Array:
    return np.multiply(records["vector"], records["step"], dtype=np.float32)


def scan_cost(rows: int, queries: int) -> float:
    """The work of an exact scan, counted in scores; fetching a row costs about as much as 40."""
    return rows * (40.0 + queries)
