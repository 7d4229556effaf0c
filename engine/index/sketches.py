"""Sketch segments: 2 bits a dimension and no vectors, which is enough to find a near copy.

A near copy lies in one of the query's nearest cells whatever the filter, so a search opens a fixed
number of them, and may return fewer rows than were asked for.
"""

import math

import numpy as np

from engine.arrays import Array
from engine.index.cells import TRAINING_ROUNDS, centres_of, fill, index_with_cells, nearest_cells
from engine.index.codes import BITS, BLOCK_ROWS, cells_of, open_codes, scan_codes, write_codes
from engine.index.faiss_files import write_index
from engine.index.filtering import RowFilter
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked
from engine.index.rows import RowFile
from engine.index.segments import CODES, INDEX

# A query reads this many codes, times the root of the number that there are in all segments.
READ_CODES = 24


def build_sketches(rows: RowFile) -> None:
    """Write the index and its codes beside the rows, whose width must be even."""
    faiss = load_faiss()
    pairs = rows.layout.width // 2
    index, sample = index_with_cells(rows, f"PQ{pairs}x{BITS}np", faiss.METRIC_L2)
    index.pq.cp.niter = TRAINING_ROUNDS
    index.train(sample)
    write_index(faiss.IndexIVFPQFastScan(index, BLOCK_ROWS), rows.path.with_suffix(INDEX))
    fill(index, rows)
    write_codes(rows.path.with_suffix(CODES), pairs, cells_of(index))


class SketchSearcher:
    """Scores are those of the codes: about 0.03 below the cosines."""

    def __init__(self, rows: RowFile) -> None:
        self._index = open_codes(rows.path)
        self._centres = centres_of(self._index)

    def search(self, queries: Array, k: int, allowed: RowFilter, total: int, quick: bool) -> Ranked:
        """This segment's part of a search of `total` rows. A `quick` one reads half as much."""
        share = READ_CODES / math.sqrt(total) / (2 if quick else 1)
        cells = nearest_cells(queries, self._centres, math.ceil(min(1, share) * len(self._centres)))
        found = scan_codes(self._index, queries, cells, k, allowed.selector())
        return Ranked(
            np.where(found.rows < 0, np.float32(-np.inf), 1 - found.scores / 2), found.rows
        )
