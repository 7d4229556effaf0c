"""Searching segments, which stay open in whichever process runs FAISS."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.index import gpu
from engine.index.filtering import filter_afterwards
from engine.index.graph import GraphSearcher
from engine.index.isolation import uses_faiss
from engine.index.ivf_search import IvfSearcher
from engine.index.ranking import Ranked
from engine.index.rows import RowFile, RowLayout
from engine.index.segments import ROWS, Kind, Listing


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
        self._cpu = (
            IvfSearcher(self.rows)
            if files.kind is Kind.IVF
            else GraphSearcher(self.rows, files.kind)
        )
        centres = self._cpu.centres if isinstance(self._cpu, IvfSearcher) else None
        as_in_paper = files.kind is Kind.PAPER_GRAPH
        self._copy = None if as_in_paper else gpu.copy_to_card(self.rows, centres)

    def search(self, queries: Array, k: int, quick: bool, request: SegmentRequest) -> Ranked:
        """The k best rows of the allowed shards."""
        allowed = None if request.allowed.all() else np.repeat(request.allowed, request.counts)
        if not request.counts[request.allowed].any():
            return Ranked.empty(len(queries), k)
        copy = self._gpu_copy()
        on_cpu = functools.partial(self._cpu.search, quick=quick)
        if copy is None:
            return on_cpu(queries, k, allowed)
        return filter_afterwards(copy.search, on_cpu, queries, k, allowed)

    def _gpu_copy(self) -> gpu.GpuCopy | None:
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
    answers = []
    for request in requests:
        segment = segments[request.files]
        best = segment.search(queries, k, quick, request)
        answers.append((best, segment.rows.payload(best.rows)))
    return answers


def close_segments(folder: Path) -> None:
    """Unmap a folder's files in this process once searches in progress end."""
    _open.pop(folder, None)


def _open_segment(folder: Path, files: SegmentFiles) -> OpenSegment:
    try:
        return OpenSegment(folder, files)
    except (OSError, RuntimeError, ValueError) as error:
        raise UnreadableSegmentError(files) from error
