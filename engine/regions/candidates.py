"""Where is it worth looking? A query's anchors vote for places, through their neighbours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.sets.opened import OpenSet


@dataclass(frozen=True)
class Candidate:
    """A place that votes point to, on the level of that `downsample`, and their square."""

    position: int
    x: float
    y: float
    downsample: float
    square: tuple[float, float]

    @property
    def key(self) -> tuple[int, float, tuple[float, float]]:
        """Equal for candidates that different votes found in one square."""
        return self.position, self.downsample, self.square


@dataclass(frozen=True)
class Ballot:
    """Votes for a query whose shorter `side` is so many pixels, of `mpp` µm if that is known."""

    searched: OpenSet
    side: float
    mpp: float | None

    def other_scale(self, positions: Array, downsamples: Array) -> Array:
        """Which of those levels are known to be at another magnification than the query."""
        slide_mpp = np.array([self.searched.slides[one].mpp or np.nan for one in positions])
        return np.asarray(np.abs(np.log2(downsamples * slide_mpp / (self.mpp or np.nan))) > 0.55)

    def vote(
        self, vectors: Array, neighbours: int, allowed: Array, share: float
    ) -> list[Candidate]:
        """Best first. Each vector votes once in a square of that `share` of the query."""
        found = self.searched.nearest(vectors, neighbours, allowed)
        voters, ranks = np.nonzero(found.shards >= 0)
        positions, scores = found.shards[voters, ranks], found.scores[voters, ranks]
        x, y, downsample = found.payload[voters, ranks].T
        weights = np.exp(4 * scores)
        weights = np.where(self.other_scale(positions, downsample), 0.01 * weights, weights)
        side = self.side * downsample * share
        squares = np.column_stack([positions, downsample, x // side, y // side])
        _, first, square = np.unique(squares, axis=0, return_index=True, return_inverse=True)
        # Neighbours come best first, so the first of a voter's in a square is its best.
        _, counted = np.unique(square * len(vectors) + voters, return_index=True)
        support, x_sum, y_sum = (
            np.bincount(square[counted], (weights * values)[counted]) for values in (1, x, y)
        )
        return [
            Candidate(
                int(positions[first[best]]),
                float(x_sum[best] / support[best]),
                float(y_sum[best] / support[best]),
                float(downsample[first[best]]),
                (squares[first[best], 2], squares[first[best], 3]),
            )
            for best in np.argsort(-support, kind="stable")
        ]


def spread(candidates: Sequence[Candidate], wanted: int, per_slide: int) -> list[Candidate]:
    """The best candidates, with no slide's surplus ahead of another slide's turn."""
    seen: Counter[int] = Counter()
    rounds = []
    for one in candidates:
        rounds.append(seen[one.position] // per_slide)
        seen[one.position] += 1
    return [candidates[row] for row in np.argsort(rounds, kind="stable")[:wanted]]


def each_once(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The first of each square."""
    firsts = {one.key: one for one in reversed(candidates)}
    return [firsts[key] for key in dict.fromkeys(one.key for one in candidates)]
