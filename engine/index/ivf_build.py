"""Building an IVF segment: each row is filed in its nearest cell as 4 bits a dimension.

FAISS can train and fill such an index itself, but takes several times as long: its product
quantiser searches for codes that here are just rounded, and its wheel's BLAS is slower.
"""

import math
from typing import Any

import numpy as np

from engine.arrays import Array, unit_rows
from engine.files import replacing
from engine.index.codes import BITS, BLOCK_ROWS, write_codes
from engine.index.faiss_files import write_index
from engine.index.isolation import load_faiss
from engine.index.rows import RowFile
from engine.index.segments import CELLS, CODES, INDEX

CELL_TYPE = np.dtype("<u2")
TRAINING_ROWS_A_CELL = 48
TRAINING_ROUNDS = 8
LEVELS = 1 << BITS
# The even spacing of 16 levels that loses least of a normal variable, in standard deviations.
LEVEL_SPACING = 0.335
ROWS_AT_ONCE = 1024


def build_ivf(rows: RowFile) -> None:
    """Write the index, its codes and each row's cell, beside the rows."""
    cell_count = max(1, round(math.sqrt(len(rows))))
    sample = rows.sample(cell_count * TRAINING_ROWS_A_CELL)
    centres = _cluster(sample, cell_count)
    residuals = sample - centres[_nearest_cells(sample, centres)]
    spacing = np.maximum(LEVEL_SPACING * residuals.std(axis=0), 1e-6)
    lowest = residuals.mean(axis=0) - spacing * (LEVELS - 1) / 2

    cells = np.empty(len(rows), CELL_TYPE)
    codes = np.empty((len(rows), (rows.layout.width + 1) // 2), np.uint8)
    start = 0
    for vectors in rows.blocks():
        block = slice(start, start + len(vectors))
        cells[block] = _nearest_cells(vectors, centres)
        codes[block] = _pack((vectors - centres[cells[block]] - lowest) / spacing)
        start = block.stop

    levels = lowest[:, None] + spacing[:, None] * np.arange(LEVELS, dtype=np.float32)
    write_index(_empty_index(centres, levels), rows.path.with_suffix(INDEX))
    ends = np.cumsum(np.bincount(cells, minlength=cell_count))
    members = np.split(np.argsort(cells, kind="stable"), ends[:-1])
    write_codes(rows.path.with_suffix(CODES), rows.layout.width, ((m, codes[m]) for m in members))
    with replacing(rows.path.with_suffix(CELLS)) as partial:
        partial.write_bytes(cells.tobytes())


def _cluster(sample: Array, count: int) -> Array:
    """Spherical k-means."""
    random = np.random.default_rng(0)
    centres = sample[random.choice(len(sample), count, replace=len(sample) < count)]
    for _ in range(TRAINING_ROUNDS):
        cells = _nearest_cells(sample, centres)
        sums = np.stack([np.bincount(cells, column, count) for column in sample.T], axis=1)
        empty = np.bincount(cells, minlength=count) == 0
        sums[empty] = sample[random.choice(len(sample), empty.sum())]
        centres = unit_rows(sums)
    return centres


def _nearest_cells(vectors: Array, centres: Array) -> Array:
    return np.concatenate(
        [
            (vectors[start : start + ROWS_AT_ONCE] @ centres.T).argmax(axis=1)
            for start in range(0, len(vectors), ROWS_AT_ONCE)
        ]
    )


def _pack(levels: Array) -> Array:
    """Two dimensions to a byte, the first in the low half, as FAISS reads them."""
    nibbles = np.clip(levels + 0.5, 0, LEVELS - 1).astype(np.uint8)
    codes = nibbles[:, 0::2].copy()
    codes[:, : nibbles.shape[1] // 2] |= nibbles[:, 1::2] << BITS
    return codes


def _empty_index(centres: Array, levels: Array) -> Any:
    faiss = load_faiss()
    count, width = centres.shape
    quantizer = faiss.IndexFlatIP(width)
    quantizer.add(centres)
    # With one sub-quantiser a dimension, FAISS's SIMD product-code scan reads scalar codes.
    index = faiss.IndexIVFPQFastScan(
        quantizer, width, count, width, BITS, faiss.METRIC_INNER_PRODUCT, BLOCK_ROWS
    )
    faiss.copy_array_to_vector(levels.astype(np.float32).ravel(), index.pq.centroids)
    index.is_trained = index.by_residual = True
    return index
