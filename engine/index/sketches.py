"""Sketch segments: 2 bits a dimension and no vectors, which is enough to find a near copy.

A near copy lies in one of the query's nearest cells whatever the filter, so a search opens a fixed
number of them, and may return fewer rows than were asked for.
"""

import math

import numpy as np

from engine.arrays import Array
from engine.index.codes import BITS, BLOCK_ROWS, cells_of, open_codes, write_codes
from engine.index.faiss_files import write_index
from engine.index.filtering import RowFilter
from engine.index.isolation import load_faiss
from engine.index.ivf_build import TRAINING_ROUNDS, TRAINING_ROWS_A_CELL
from engine.index.ranking import Ranked
from engine.index.rows import RowFile
from engine.index.segments import CODES, INDEX

# A query reads this many codes, times the root of the number that there are in all segments.
READ_CODES = 24


def build_sketches(rows: RowFile) -> None:
    """Write the index and its codes beside the rows, whose width must be even."""
    faiss = load_faiss()
    width, cell_count = rows.layout.width, max(1, round(math.sqrt(len(rows))))
    index = faiss.index_factory(width, f"IVF{cell_count},PQ{width // 2}x{BITS}np")
    index.cp.niter, index.cp.min_points_per_centroid = TRAINING_ROUNDS, 1
    index.pq.cp.niter = TRAINING_ROUNDS
    index.train(rows.sample(cell_count * TRAINING_ROWS_A_CELL))
    write_index(faiss.IndexIVFPQFastScan(index, BLOCK_ROWS), rows.path.with_suffix(INDEX))
    for vectors in rows.blocks():
        index.add(vectors)
    write_codes(rows.path.with_suffix(CODES), width // 2, cells_of(index))


class SketchSearcher:
    """Scores are those of the codes: within about 0.03 of the cosines."""

    def __init__(self, rows: RowFile) -> None:
        self._index = open_codes(rows.path)

    def search(self, queries: Array, k: int, allowed: RowFilter, total: int, quick: bool) -> Ranked:
        """This segment's part of a search of `total` rows. A `quick` one reads half as much."""
        share = READ_CODES / math.sqrt(total) / (2 if quick else 1)
        selector = allowed.selector()
        settings = load_faiss().SearchParametersIVF(
            nprobe=math.ceil(min(1, share) * self._index.nlist), sel=selector
        )
        squares, rows = self._index.search(queries, k, params=settings)
        return Ranked(np.where(rows < 0, np.float32(-np.inf), 1 - squares / 2), rows)
