"""Building an IVF segment: each row is filed in its nearest cell as 4 bits a dimension.

FAISS's scalar quantiser makes the codes, and its fast scan, which is meant for product codes, reads
them. Either alone is several times slower, the first to search and the second to build
(`benchmarks/ivf_layout.py`).
"""

from typing import Any

import numpy as np

from engine.files import replacing
from engine.index.cells import fill, index_with_cells
from engine.index.codes import BITS, BLOCK_ROWS, cells_of, write_codes
from engine.index.faiss_files import write_index
from engine.index.isolation import load_faiss
from engine.index.rows import RowFile
from engine.index.segments import CELLS, CODES, INDEX

CELL_TYPE = np.dtype("<u2")
LEVELS = 1 << BITS
# The range over which 16 even levels lose least of a normal variable, in standard deviations.
LEVELS_REACH = 2.5


def build_ivf(rows: RowFile) -> None:
    """Write the index, its codes and each row's cell, beside the rows."""
    faiss = load_faiss()
    scalar, sample = index_with_cells(rows, f"SQ{BITS}", faiss.METRIC_INNER_PRODUCT)
    scalar.sq.rangestat, scalar.sq.rangestat_arg = faiss.ScalarQuantizer.RS_meanstd, LEVELS_REACH
    scalar.train(sample)
    fill(scalar, rows)
    write_index(_empty_fast_scan(scalar), rows.path.with_suffix(INDEX))
    write_codes(rows.path.with_suffix(CODES), scalar.d, cells_of(scalar))
    cells = np.empty(len(rows), CELL_TYPE)
    for cell, (members, _) in enumerate(cells_of(scalar)):
        cells[members] = cell
    with replacing(rows.path.with_suffix(CELLS)) as partial:
        partial.write_bytes(cells.tobytes())


def _empty_fast_scan(scalar: Any) -> Any:
    """With one sub-quantiser a dimension, whose centroids are its levels, it reads scalar codes."""
    faiss, width = load_faiss(), scalar.d
    index = faiss.IndexIVFPQFastScan(
        scalar.quantizer, width, scalar.nlist, width, BITS, faiss.METRIC_INNER_PRODUCT, BLOCK_ROWS
    )
    each_level = faiss.pack_bitstrings(np.arange(LEVELS)[:, None].repeat(width, axis=1), BITS)
    faiss.copy_array_to_vector(scalar.sq.decode(each_level).T.ravel(), index.pq.centroids)
    index.is_trained, index.by_residual = True, scalar.by_residual
    return index
