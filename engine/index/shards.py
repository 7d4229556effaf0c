"""What goes into an index, and what a search of it returns."""

from collections.abc import Callable
from dataclasses import dataclass

from engine.arrays import Array

Loader = Callable[[str], tuple[Array, Array]]
"""Gives a shard's unit vectors (count, d) and payload (count, p) from its key."""


@dataclass(frozen=True)
class Shard:
    """One slide's vectors. The content under a key never changes."""

    key: str
    count: int


@dataclass(frozen=True)
class Neighbours:
    """The k best rows for each of n queries, best first."""

    shards: Array
    """(n, k) positions in the shards searched; -1 where fewer than k rows exist."""
    rows: Array
    """(n, k) rows within those shards; -1 for none."""
    scores: Array
    """(n, k) inner products; -inf for none."""
    payload: Array
    """(n, k, p) the numbers stored with each row."""
