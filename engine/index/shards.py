"""What goes into an index, and what a search of it returns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from engine.arrays import Array

Loader = Callable[[str], tuple[Array, Array]]
"""Gives a shard's unit vectors (count, d) and payload (count, p) from its key.

It raises SlideScoutError if the shard is gone: a build then leaves it out, and a search that
needs it fails, so that the caller can try again with a newer list.
"""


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


def total_rows(shards: Iterable[Shard]) -> int:
    """How many rows the shards hold."""
    return sum(shard.count for shard in shards)


def grouped(shards: Iterable[Shard], most_rows: int) -> Iterator[tuple[Shard, ...]]:
    """Consecutive groups of at most that many rows; a larger shard is a group by itself."""
    group: list[Shard] = []
    rows = 0
    for shard in shards:
        if group and rows + shard.count > most_rows:
            yield tuple(group)
            group, rows = [], 0
        group.append(shard)
        rows += shard.count
    if group:
        yield tuple(group)
