"""Searching an IVF segment: each query opens more cells until they stop improving its answer.

No fixed number of cells suits every query. One unlike the archive, or one whose near cells a
filter has emptied, needs many times more than the rest.
"""

import math

import numpy as np

from engine.arrays import Array
from engine.index.codes import attach_codes
from engine.index.faiss_files import map_index
from engine.index.isolation import load_faiss
from engine.index.ivf_build import CELL_TYPE
from engine.index.ranking import Ranked
from engine.index.rows import RowFile, scan_cost
from engine.index.segments import CELLS, CODES, INDEX

# A query goes on while more than this share of its best rows came from the far half of its cells.
MAX_LATE_SHARE = 0.07
MIN_ROWS_JUDGED = 24
# Codes are coarse, so more rows than are wanted get an exact score.
SPARE_CANDIDATES = 24
# Reading one code, and keeping one of the best rows, against scoring one row exactly.
CODE_COST = 0.8
CANDIDATE_COST = 100
QUERIES_AT_ONCE = 1024


class IvfSearcher:
    """Proposes rows from the codes, and ranks them by their exact scores."""

    def __init__(self, rows: RowFile) -> None:
        self._rows = rows
        self._index = map_index(rows.path.with_suffix(INDEX))
        attach_codes(self._index, rows.path.with_suffix(CODES))
        self._cells = np.asarray(np.memmap(rows.path.with_suffix(CELLS), CELL_TYPE, "r"))
        self.centres: Array = self._index.quantizer.reconstruct_n(0, self._index.nlist)

    def search(self, queries: Array, k: int, allowed: Array | None, quick: bool) -> Ranked:
        """The k best allowed rows; a `quick` query opens fewer cells and stops once it has k."""
        best = Ranked.empty(len(queries), k)
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            batch = np.arange(start, min(start + QUERIES_AT_ONCE, len(queries)))
            judged = k if quick else max(k, MIN_ROWS_JUDGED)
            best.put(batch, self._widen(queries[batch], judged, allowed, quick).first(k))
        return best

    def _widen(self, queries: Array, k: int, allowed: Array | None, quick: bool) -> Ranked:
        total, cell_count = len(self._rows), len(self.centres)
        passing = total if allowed is None else int(np.count_nonzero(allowed))
        bitmap = None if allowed is None else np.packbits(allowed, bitorder="little")
        closeness = queries @ self.centres.T
        unopened = closeness.copy()
        best = Ranked.empty(len(queries), k)
        active = np.arange(len(queries))
        opened, reach = 0, math.ceil(math.sqrt(cell_count * total / passing) / (2 if quick else 1))
        while len(active) and opened < cell_count:
            reach = min(reach, cell_count)
            cost = len(active) * (CODE_COST * reach * total / cell_count + CANDIDATE_COST * k)
            if scan_cost(passing, len(active)) < 2 * cost:
                best.put(active, self._rows.scan(queries[active], k, allowed))
                break
            cells = _closest(unopened[active], reach - opened)
            unopened[active[:, None], cells.rows] = -np.inf
            candidates = self._propose(queries[active], cells, k, bitmap)
            found = best.of(active).merged(self._rows.rescore(queries[active], candidates))
            best.put(active, found)

            halfway = cells.scores[:, max(0, reach // 2 - opened), None]
            late = closeness[active[:, None], self._cells[found.rows]] <= halfway
            improving = (late.mean(axis=1) > MAX_LATE_SHARE) & (not quick)
            active = active[improving | (found.rows[:, -1] < 0)]
            opened, reach = reach, 2 * reach
        return best

    def _propose(self, queries: Array, cells: Ranked, k: int, bitmap: Array | None) -> Array:
        """The rows in each query's cells whose codes score best."""
        faiss = load_faiss()
        wanted = k + k // 2 + SPARE_CANDIDATES
        found = Ranked.empty(len(queries), wanted)
        selector = None if bitmap is None else faiss.IDSelectorBitmap(bitmap)
        settings = faiss.SearchParametersIVF(nprobe=cells.rows.shape[1], sel=selector)
        pointer = faiss.swig_ptr
        # The Python wrapper of this call takes neither a filter nor a number of cells.
        self._index.search_preassigned_c(
            len(queries),
            pointer(queries),
            wanted,
            pointer(cells.rows),
            pointer(cells.scores),
            pointer(found.scores),
            pointer(found.rows),
            False,
            settings,
        )
        return found.rows


def _closest(closeness: Array, count: int) -> Ranked:
    """Each query's closest cells, in order."""
    cells = np.argpartition(closeness, -count, axis=1)[:, -count:]
    unordered = Ranked(np.take_along_axis(closeness, cells, 1), cells)
    return Ranked.empty(len(closeness), count).merged(unordered)
