"""Search over the vectors of many slides."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.index.exact import nearest
from engine.index.shards import Loader, Neighbours, Shard


class VectorIndex:
    """A searchable cache of shards."""

    def __init__(self, folder: Path, load: Loader, *, paper_graph: bool = False) -> None:
        self._load = load
        self._cached: tuple[Sequence[Shard], Array, Array] | None = None

    def update(self, shards: Sequence[Shard]) -> None:
        """Build whatever is due."""

    def search(
        self, shards: Sequence[Shard], queries: Array, k: int, allowed: Array | None = None
    ) -> Neighbours:
        """The k best rows for each query, among the allowed shards."""
        cached = self._cached
        if cached is None or cached[0] is not shards:
            parts = [self._load(shard.key) for shard in shards]
            vectors, payload = (np.concatenate(part, dtype=np.float32) for part in zip(*parts))
            cached = self._cached = (shards, vectors, payload)
        _, vectors, payload = cached
        counts = np.array([shard.count for shard in shards])
        starts = np.cumsum(counts) - counts
        scores, rows = nearest(
            vectors, queries, k, None if allowed is None else np.repeat(allowed, counts)
        )
        owners = np.searchsorted(starts, rows, side="right") - 1
        return Neighbours(
            owners, np.where(rows < 0, -1, rows - starts[owners]), scores, payload[rows]
        )
