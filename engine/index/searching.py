"""Searching segments, which stay open in whichever process runs FAISS."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from engine.arrays import Array
from engine.index import gpu
from engine.index.filtering import RowFilter, filter_afterwards
from engine.index.graph import GraphSearcher
from engine.index.isolation import uses_faiss
from engine.index.ivf_search import IvfSearch, IvfSegment
from engine.index.ranking import Ranked
from engine.index.rows import RowFile, RowLayout
from engine.index.segments import ROWS, Kind, Listing
from engine.index.sketches import SketchSearcher


@dataclass(frozen=True)
class SegmentFiles:
    """Enough to open a segment. The stamps tell it from a copy that has since replaced it."""

    name: str
    kind: Kind
    layout: RowLayout
    stamps: Listing


@dataclass(frozen=True)
class SegmentRequest:
    """A segment, with the size of each of its shards and whether that shard may be returned."""

    files: SegmentFiles
    counts: Array
    allowed: Array


class UnreadableSegmentError(Exception):
    """A segment could not be opened. Its one argument is the SegmentFiles."""


class OpenSegment:
    """A mapped segment, with its copy on the GPU."""

    def __init__(self, folder: Path, files: SegmentFiles) -> None:
        self.rows = RowFile(folder / f"{files.name}{ROWS}", files.layout)
        kind = files.kind
        self.ivf = IvfSegment(self.rows) if kind is Kind.IVF else None
        self._graph = GraphSearcher(self.rows) if kind is Kind.PAPER_GRAPH else None
        self._sketches = SketchSearcher(self.rows) if kind is Kind.SKETCH else None
        centres, scored = self.ivf.centres if self.ivf else None, kind in (Kind.FLAT, Kind.IVF)
        self._copy = gpu.copy_to_card(self.rows, centres) if scored else None

    def search(self, queries: Array, k: int, allowed: RowFilter, total: int, quick: bool) -> Ranked:
        """The k best allowed rows, on the CPU, as part of a search of `total` rows."""
        if self.ivf:
            return IvfSearch([(self.ivf, allowed)]).search(queries, k, quick)[0]
        if self._sketches:
            return self._sketches.search(queries, k, allowed, total, quick)
        if self._graph:
            return self._graph.search(queries, k, allowed)
        return self.rows.scan(queries, k, allowed.rows())

    def gpu_copy(self) -> gpu.GpuCopy | None:
        """The copy on the card, once it is ready."""
        return self._copy if self._copy and self._copy.ready else None


_open: dict[Path, dict[SegmentFiles, OpenSegment]] = {}
_opening = threading.Lock()


@uses_faiss
def search_segments(
    folder: Path, requests: Sequence[SegmentRequest], queries: Array, k: int, quick: bool
) -> list[tuple[Ranked, Array]]:
    """The best rows of each segment, with their payload. The folder's other segments are closed."""
    with _opening:
        before = _open.get(folder, {})
        segments = _open[folder] = {
            request.files: before.get(request.files) or _open_segment(folder, request.files)
            for request in requests
        }
    parts = [(segments[one.files], RowFilter(one.counts, one.allowed)) for one in requests]
    found = _search(parts, queries, k, quick)
    return [
        (best, segment.rows.payload(best.rows))
        for best, (segment, _) in zip(found, parts, strict=True)
    ]


def _search(
    parts: Sequence[tuple[OpenSegment, RowFilter]], queries: Array, k: int, quick: bool
) -> list[Ranked]:
    total = sum(len(segment.rows) for segment, allowed in parts if allowed.passing)
    found, together = {}, {}
    for number, (segment, allowed) in enumerate(parts):
        on_cpu = partial(segment.search, k=k, allowed=allowed, total=total, quick=quick)
        if not allowed.passing or not len(queries):
            found[number] = Ranked.empty(len(queries), k)
        elif copy := segment.gpu_copy():
            found[number] = filter_afterwards(copy.search, on_cpu, queries, k, allowed)
        elif segment.ivf:
            together[number] = segment.ivf, allowed
        else:
            found[number] = on_cpu(queries)
    if together:
        shares = IvfSearch([*together.values()]).search(queries, k, quick)
        found.update(zip(together, shares, strict=True))
    return [found[number] for number in range(len(parts))]


def close_segments(folder: Path) -> None:
    """Unmap a folder's files in this process once searches in progress end."""
    _open.pop(folder, None)


def _open_segment(folder: Path, files: SegmentFiles) -> OpenSegment:
    try:
        return OpenSegment(folder, files)
    except (OSError, RuntimeError, ValueError) as error:
        raise UnreadableSegmentError(files) from error
