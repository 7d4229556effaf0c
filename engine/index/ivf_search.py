"""Searching IVF segments as one: each query opens more cells until they stop improving its answer.

No fixed number of cells suits every query. One unlike the archive, or one whose near cells a
filter has emptied, needs many times more than the rest. The cells of all segments compete, so
more segments do not mean more reading.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from engine.arrays import Array
from engine.index.cells import centres_of
from engine.index.codes import open_codes, scan_codes
from engine.index.filtering import RowFilter
from engine.index.ivf_build import CELL_TYPE
from engine.index.ranking import Ranked
from engine.index.rows import RowFile, scan_cost
from engine.index.segments import CELLS

# A query goes on while more than this share of its best rows came from the far half of its cells.
MAX_LATE_SHARE = 0.07
# Nor does it read more codes than this, unless it has too few rows or a filter thins them.
MAX_CODES = 1 << 20
MIN_ROWS_JUDGED = 24
# Codes are coarse, so more rows than are wanted get an exact score.
SPARE_CANDIDATES = 24
# Reading one code, and keeping one of the best rows, against scoring one row exactly.
CODE_COST = 0.8
CANDIDATE_COST = 100
CLOSENESSES_AT_ONCE = 1 << 22


class IvfSegment:
    """The cells of one segment."""

    def __init__(self, rows: RowFile) -> None:
        self.rows = rows
        self.index = open_codes(rows.path)
        self.cells = np.asarray(np.memmap(rows.path.with_suffix(CELLS), CELL_TYPE, "r"))
        self.centres = centres_of(self.index)


class IvfSearch:
    """Proposes rows from the codes, and ranks them by their exact scores.

    Rows and cells are numbered through all the segments.
    """

    def __init__(self, parts: Sequence[tuple[IvfSegment, RowFilter]]) -> None:
        self._parts = parts
        self._row_starts = np.cumsum([0, *(len(segment.rows) for segment, _ in parts)])
        self._cell_starts = np.cumsum([0, *(len(segment.centres) for segment, _ in parts)])

    def search(self, queries: Array, k: int, quick: bool) -> list[Ranked]:
        """Each segment's share of the k best rows. A `quick` query stops once it has k."""
        best, step = Ranked.empty(len(queries), k), CLOSENESSES_AT_ONCE // self._cell_starts[-1] + 1
        judged = k if quick else max(k, MIN_ROWS_JUDGED)
        for start in range(0, len(queries), step):
            batch = np.arange(start, min(start + step, len(queries)))
            best.put(batch, self._widen(queries[batch], judged, quick).first(k))
        return [
            Ranked(np.where(own, best.scores, np.float32(-np.inf)), np.where(own, rows, -1))
            for _, own, rows in _by_segment(best.rows, self._row_starts)
        ]

    def _widen(self, queries: Array, k: int, quick: bool) -> Ranked:
        total, cell_count = int(self._row_starts[-1]), int(self._cell_starts[-1])
        passing = sum(allowed.passing for _, allowed in self._parts)
        thinning = math.sqrt(total / passing)
        most = thinning * MAX_CODES * cell_count / total
        reach = math.ceil(min(thinning * math.sqrt(cell_count), most / 2) / (2 if quick else 1))
        closeness = np.hstack([queries @ segment.centres.T for segment, _ in self._parts])
        unopened = closeness.copy()
        best, active, opened = Ranked.empty(len(queries), k), np.arange(len(queries)), 0
        while len(active) and opened < cell_count:
            reach = min(reach, cell_count)
            cost = len(active) * (CODE_COST * reach * total / cell_count + CANDIDATE_COST * k)
            if scan_cost(passing, len(active)) < 2 * cost:
                best.put(active, self._scan(queries[active], k))
                break
            cells = _closest(unopened[active], reach - opened)
            unopened[active[:, None], cells.rows] = -np.inf
            candidates = self._propose(queries[active], cells, k + k // 2 + SPARE_CANDIDATES)
            found = best.of(active).merged(self._rescore(queries[active], candidates))
            best.put(active, found)

            halfway = cells.scores[:, max(0, reach // 2 - opened), None]
            late = closeness[active[:, None], self._cells_of(found.rows)] <= halfway
            improving = (late.mean(axis=1) > MAX_LATE_SHARE) & (not quick and reach < most)
            active = active[improving | (found.rows[:, -1] < 0)]
            opened, reach = reach, 2 * reach
        return best

    def _scan(self, queries: Array, k: int) -> Ranked:
        best = Ranked.empty(len(queries), k)
        for (segment, allowed), start in zip(self._parts, self._row_starts, strict=False):
            best = best.merged(segment.rows.scan(queries, k, allowed.rows()).shifted(start))
        return best

    def _propose(self, queries: Array, cells: Ranked, count: int) -> Array:
        best = Ranked.empty(len(queries), count)
        for number, own, numbers in _by_segment(cells.rows, self._cell_starts):
            asking = np.flatnonzero(own.any(axis=1))
            if len(asking):
                segment, allowed = self._parts[number]
                order = np.argsort(~own[asking], axis=1, kind="stable")[:, : own.sum(axis=1).max()]
                at = asking[:, None], order
                opened = Ranked(cells.scores[at], np.where(own[at], numbers[at], -1))
                found = scan_codes(
                    segment.index, queries[asking], opened, count, allowed.selector()
                )
                best.put(asking, best.of(asking).merged(found.shifted(self._row_starts[number])))
        return best.rows

    def _rescore(self, queries: Array, candidates: Array) -> Ranked:
        scores = np.full(candidates.shape, -np.inf, np.float32)
        for number, own, rows in _by_segment(candidates, self._row_starts):
            segment = self._parts[number][0]
            scores[own] = segment.rows.scores(queries, np.nonzero(own)[0], rows[own])
        return Ranked(scores, candidates)

    def _cells_of(self, rows: Array) -> Array:
        cells = np.zeros_like(rows)
        for number, own, numbers in _by_segment(rows, self._row_starts):
            cells[own] = self._cell_starts[number] + self._parts[number][0].cells[numbers[own]]
        return cells


def _by_segment(numbers: Array, starts: Array) -> Iterator[tuple[int, Array, Array]]:
    """Each segment's number, which of the rows or cells are its own, and their numbers in it."""
    for segment in range(len(starts) - 1):
        own = (numbers >= starts[segment]) & (numbers < starts[segment + 1])
        yield segment, own, numbers - starts[segment]


def _closest(closeness: Array, count: int) -> Ranked:
    """Each query's closest cells, in order."""
    cells = np.argpartition(closeness, -count, axis=1)[:, -count:]
    unordered = Ranked(np.take_along_axis(closeness, cells, 1), cells)
    return Ranked.empty(len(closeness), count).merged(unordered)
