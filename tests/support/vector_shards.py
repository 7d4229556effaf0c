"""Generated shards, and a plain exact search to hold an index against."""

import numpy as np

from engine.arrays import unit_rows
from engine.errors import SlideScoutError
from engine.index.shards import Shard

CLUSTERS = 20
ROUNDING = 0.008
"""The most by which one byte a value moves a cosine."""


class Shelf:
    """Shard n lies around centre n % CLUSTERS, so a filter by shard is a clustered one."""

    def __init__(self, width=32):
        self.width = width
        self.centres = unit_rows(np.random.default_rng(0).normal(size=(CLUSTERS, width)))
        self.vectors = {}
        self.loads = []

    def add(self, shards, rows):
        added = []
        for number in range(len(self.vectors), len(self.vectors) + shards):
            self.vectors[str(number)] = self.around(number % CLUSTERS, rows, seed=number + 1)
            added.append(Shard(str(number), rows))
        return tuple(added)

    def around(self, cluster, count, seed=0):
        noise = np.random.default_rng(seed).normal(size=(count, self.width))
        return unit_rows(self.centres[cluster] + noise / np.sqrt(self.width))

    def queries(self, count=40):
        return self.around(np.arange(count) % CLUSTERS, count)

    def load(self, key):
        self.loads.append(key)
        if key not in self.vectors:
            raise SlideScoutError(f"{key} has vanished.")
        count = len(self.vectors[key])
        payload = np.column_stack([np.full(count, int(key)), np.arange(count)])
        return self.vectors[key], payload.astype(np.float32)

    def recall(self, index, shards, queries, k=10, allowed=None):
        """Search, check that every row returned is true and allowed, and give recall@k."""
        found = index.search(shards, queries, k, allowed)
        passing = np.ones(len(shards), bool) if allowed is None else allowed
        assert (found.shards >= 0).all()
        assert passing[found.shards].all()
        numbers = np.array([int(shard.key) for shard in shards])[found.shards]
        assert np.array_equal(found.payload, np.stack([numbers, found.rows], axis=-1))
        assert all(len(np.unique(pairs, axis=0)) == k for pairs in found.payload)
        vectors = [self.vectors[str(n)][row] for n, row in found.payload.reshape(-1, 2).astype(int)]
        scores = np.einsum("qkd,qd->qk", np.reshape(vectors, (len(queries), k, -1)), queries)
        np.testing.assert_allclose(found.scores, scores, atol=ROUNDING)
        assert (np.diff(found.scores, axis=1) <= 0).all()
        bank = np.vstack([self.vectors[shards[at].key] for at in np.flatnonzero(passing)])
        kth = np.partition(queries @ bank.T, -k, axis=1)[:, -k, None]
        return (scores >= kth - ROUNDING / 4).mean()
