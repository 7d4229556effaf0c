"""One list of shards laid over one state of the folder: where each shard's rows are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.index.folder import Contents
from engine.index.ranking import Ranked, scan
from engine.index.searching import SegmentFiles, SegmentRequest, search_segments
from engine.index.segments import Listing, Segment
from engine.index.shards import Loader, Neighbours, Shard, grouped, total_rows

LOOSE_BLOCK_ROWS = 1 << 16
MAX_CACHED_BYTES = 512 << 20


@dataclass(frozen=True)
class ShardRun:
    """The shards whose rows lie one after another in a segment or block."""

    positions: Array
    """In the list searched; -1 for a shard that has left it."""
    counts: Array

    def passing(self, allowed: Array) -> Array:
        """Which of them may be returned."""
        return np.append(allowed, False)[self.positions]

    def locate(self, best: Ranked, payload: Array) -> Neighbours:
        """Turn rows of the whole into rows of shards."""
        ends = np.cumsum(self.counts)
        shard = np.searchsorted(ends, best.rows, side="right")
        missing = best.rows < 0
        return Neighbours(
            np.where(missing, -1, self.positions[shard]),
            np.where(missing, -1, best.rows - (ends - self.counts)[shard]),
            best.scores,
            np.where(missing[..., None], np.float32(0), payload),
        )


@dataclass(frozen=True)
class LooseBlock:
    """Shards that are in no segment, in memory."""

    counts: Array
    vectors: Array
    payload: Array


class IndexView:
    """Searches the segments and, exactly, the shards that are in none."""

    def __init__(
        self,
        shards: Sequence[Shard],
        contents: Contents,
        previous: "IndexView | None",
    ) -> None:
        segments, listing = contents.segments, contents.listing
        self.shards, self.listing = shards, listing
        self._position = {shard.key: position for position, shard in enumerate(shards)}
        self._segments = [
            (_files(segment, listing), self._run(segment.keys, np.array(segment.counts)))
            for segment in segments
        ]
        covered = {key for segment in segments for key in segment.keys}
        loose = [shard for shard in shards if shard.key not in covered]
        self.loose_rows = total_rows(loose)
        self._groups = [tuple(s.key for s in group) for group in grouped(loose, LOOSE_BLOCK_ROWS)]
        known = previous._blocks if previous else {}
        self._blocks: dict[tuple[str, ...], LooseBlock] = {
            keys: known[keys] for keys in self._groups if keys in known
        }

    def search(
        self, folder: Path, load: Loader, queries: Array, k: int, allowed: Array, quick: bool
    ) -> Neighbours:
        """The k best rows among the allowed shards."""
        if not self.shards and not self._segments:
            none = Ranked.empty(len(queries), k)
            return Neighbours(none.rows, none.rows, none.scores, np.empty((len(queries), k, 0)))
        parts = self._search_parts(folder, load, queries, k, allowed, quick)
        return _best_of(list(parts))

    def _search_parts(
        self, folder: Path, load: Loader, queries: Array, k: int, allowed: Array, quick: bool
    ) -> Iterator[Neighbours]:
        if self._segments:
            requests = [
                SegmentRequest(files, run.counts, run.passing(allowed))
                for files, run in self._segments
            ]
            answers = search_segments(folder, requests, queries, k, quick)
            for (_, run), answer in zip(self._segments, answers, strict=True):
                yield run.locate(*answer)
        for keys in self._groups:
            block = self._blocks.get(keys) or self._read_block(keys, load)
            yield _search_block(block, self._run(keys, block.counts), queries, k, allowed)

    def _run(self, keys: Sequence[str], counts: Array) -> ShardRun:
        return ShardRun(np.array([self._position.get(key, -1) for key in keys]), counts)

    def _read_block(self, keys: tuple[str, ...], load: Loader) -> LooseBlock:
        """Load shards, and keep them if there is room."""
        vectors, payload = zip(*map(load, keys), strict=True)
        block = LooseBlock(
            np.array([len(part) for part in vectors]),
            np.concatenate(vectors, dtype=np.float32),
            np.concatenate(payload, dtype=np.float32),
        )
        cached = sum(other.vectors.nbytes for other in list(self._blocks.values()))
        if cached + block.vectors.nbytes <= MAX_CACHED_BYTES:
            self._blocks[keys] = block
        return block


def _files(segment: Segment, listing: Listing) -> SegmentFiles:
    stamps = frozenset(stamp for stamp in listing if stamp[0].startswith(segment.name))
    return SegmentFiles(segment.name, segment.kind, segment.layout, stamps)


def _search_block(
    block: LooseBlock, run: ShardRun, queries: Array, k: int, allowed: Array
) -> Neighbours:
    rows = np.flatnonzero(np.repeat(run.passing(allowed), block.counts))
    vectors = block.vectors if len(rows) == len(block.vectors) else block.vectors[rows]
    best = scan([(rows, vectors)], queries, k)
    payload = np.zeros((*best.rows.shape, block.payload.shape[1]), np.float32)
    payload[best.rows >= 0] = block.payload[best.rows[best.rows >= 0]]
    return run.locate(best, payload)


def _best_of(parts: Sequence[Neighbours]) -> Neighbours:
    count, k = parts[0].scores.shape
    scores = np.hstack([part.scores for part in parts])
    best = np.arange(count)[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return Neighbours(
        np.hstack([part.shards for part in parts])[best],
        np.hstack([part.rows for part in parts])[best],
        scores[best],
        np.hstack([part.payload for part in parts])[best],
    )
