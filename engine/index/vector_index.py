"""Search over the vectors of many slides, through files that can always be built again."""

import logging
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.index.building import build_segment
from engine.index.folder import Contents, IndexFolder
from engine.index.planning import plan
from engine.index.searching import UnreadableSegmentError, close_segments
from engine.index.segments import Kind
from engine.index.shards import Loader, Neighbours, Shard, total_rows
from engine.index.status import IndexSummary
from engine.index.view import IndexView
from engine.notes import Remedy

log = logging.getLogger(__name__)

# So many rows in no segment mean that a writer was stopped, and a search does its work.
MAX_LOOSE_ROWS = 1 << 20
MAX_ATTEMPTS = 8


class VectorIndex:
    """A cache of shards in `folder`, which any number of threads and processes may share.

    The caller's list of shards alone decides what a search can return. `paper_graph` asks for
    URICA's HNSW at every size. `sketches` asks for a small index that only finds near copies.
    """

    def __init__(
        self, folder: Path, load: Loader, *, paper_graph: bool = False, sketches: bool = False
    ) -> None:
        self._folder = IndexFolder(folder.absolute())
        self._load = load
        self._kind = Kind.PAPER_GRAPH if paper_graph else Kind.SKETCH if sketches else None
        self._view: IndexView | None = None
        self._viewing = threading.Lock()
        weakref.finalize(self, close_segments, self._folder.path)

    def update(
        self, shards: Sequence[Shard], *, purge: bool = False, thorough: bool = False
    ) -> None:
        """Index new shards, merge segments and replace damaged ones, as far as is due."""
        try:
            with self._folder.locked(wait=True):
                self._build_what_is_due(shards, purge, thorough)
        except OSError as error:
            raise self._unwritable(error) from error

    def purge(self, shards: Sequence[Shard]) -> None:
        """Update, and leave no removed shard in the files."""
        self.update(shards, purge=True)

    def repair(self, shards: Sequence[Shard]) -> None:
        """Update, after reading every byte, and leave no removed shard in the files."""
        self.update(shards, purge=True, thorough=True)

    def verify(self) -> tuple[str, ...]:
        """Read every byte, and return one line for each file that is missing or damaged."""
        damaged = self._folder.read(thorough=True).damaged
        return tuple(f"{self._folder.path / name} is missing or damaged." for name in damaged)

    def describe(self, shards: Sequence[Shard]) -> IndexSummary:
        """What the index holds now."""
        segments = self._folder.read().segments
        covered = {key for segment in segments for key in segment.keys}
        indexed = total_rows(shard for shard in shards if shard.key in covered)
        return IndexSummary(
            kinds=tuple(sorted({segment.kind.value for segment in segments})),
            segments=len(segments),
            indexed_rows=indexed,
            loose_rows=total_rows(shards) - indexed,
            disk_bytes=sum(file.size for segment in segments for file in segment.files),
        )

    def search(
        self,
        shards: Sequence[Shard],
        queries: Array,
        k: int,
        allowed: Array | None = None,
        *,
        quick: bool = False,
    ) -> Neighbours:
        """The k best rows for each query, among the shards for which `allowed` is true.

        Passing the same `shards` object while they are unchanged saves a pass over them. A `quick`
        search reads about half as much, and misses more of the distant neighbours.
        """
        queries = np.nan_to_num(np.ascontiguousarray(queries, np.float32))
        allowed = np.ones(len(shards), bool) if allowed is None else np.asarray(allowed, bool)
        for _ in range(MAX_ATTEMPTS):
            view = self._current_view(shards)
            try:
                return view.search(self._folder.path, self._load, queries, k, allowed, quick)
            except UnreadableSegmentError as error:
                # Nearly always, a writer replaced the segment a moment ago.
                self._folder.condemn(name for name, _, _ in error.args[0].stamps)
                self._view = None
        raise SlideScoutError(f"The index in {self._folder.path} cannot be opened.", Remedy.REPAIR)

    def _current_view(self, shards: Sequence[Shard]) -> IndexView:
        with self._viewing:
            listing, view = self._folder.listing(), self._view
            if view is not None and view.shards is shards and view.listing == listing:
                return view
            contents = self._folder.read()
            view = IndexView(shards, contents, view)
            if self._needs_mending(contents, view):
                self._mend(shards)
                view = IndexView(shards, self._folder.read(), view)
            self._view = view
            return view

    def _needs_mending(self, contents: Contents, view: IndexView) -> bool:
        if contents.manifest is None:
            return bool(plan((), view.shards, self._kind).build)
        return bool(contents.damaged) or view.loose_rows > MAX_LOOSE_ROWS

    def _mend(self, shards: Sequence[Shard]) -> None:
        """Rebuild for a search, which can do without: what is in no segment is searched exactly."""
        try:
            with self._folder.locked(wait=False):
                self._build_what_is_due(shards, purge=False, thorough=False)
        except TimeoutError:
            pass  # Another writer is at it.
        except OSError as error:
            log.warning("%s Until then, search is slower.", self._unwritable(error))

    def _build_what_is_due(self, shards: Sequence[Shard], purge: bool, thorough: bool) -> None:
        contents = self._folder.read(thorough=thorough)
        for name in contents.damaged:
            log.warning("%s is missing or damaged, and is being rebuilt.", self._folder.path / name)
        due = plan(contents.segments, shards, self._kind, purge=purge)
        current = contents.segments
        try:
            if due.build or contents.damaged or len(due.keep) < len(current):
                built = [
                    build_segment(self._folder.path, group, self._load, due.kind)
                    for group in due.build
                ]
                segments = (*due.keep, *filter(None, built))
                self._folder.publish(segments)
                current = segments
                close_segments(self._folder.path)
        finally:
            self._folder.sweep(current)

    def _unwritable(self, error: OSError) -> SlideScoutError:
        return SlideScoutError(
            f"The index in {self._folder.path} cannot be written ({error.strerror or error}). "
            "Free some space or make it writable.",
            Remedy.REPAIR,
        )
