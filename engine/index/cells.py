"""Dividing a segment's vectors among cells.

NumPy does the products. The BLAS in FAISS's wheel does not know newer processors, and takes four
times as long on them.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from engine.arrays import Array, unit_rows
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked
from engine.index.rows import RowFile

TRAINING_ROWS_A_CELL = 48
TRAINING_ROUNDS = 8
ROWS_FOR_CODES = 20_000
CLOSENESSES_AT_ONCE = 1 << 19


def index_with_cells(rows: RowFile, codes: str, metric: int) -> tuple[Any, Array]:
    """An IVF index with as many cells as each will have rows, and vectors to train its `codes`."""
    count = max(1, round(math.sqrt(len(rows))))
    sample = np.random.default_rng(0).permutation(rows.sample(count * TRAINING_ROWS_A_CELL))
    centres = sample[:count].copy()
    index = load_faiss().index_factory(rows.layout.width, f"IVF{count},{codes}", metric)
    for _ in range(TRAINING_ROUNDS):
        cells = nearest_cells(sample, centres, 1).rows[:, 0]
        members = csr_array(
            (np.ones(len(cells), np.float32), (cells, np.arange(len(cells)))), (count, len(cells))
        )
        sizes = members.sum(axis=1)[:, None]
        centres = np.where(sizes, members @ sample / np.maximum(sizes, 1), centres)
        if metric == load_faiss().METRIC_INNER_PRODUCT:
            centres = unit_rows(centres)
    index.quantizer.add(centres)
    return index, sample[:ROWS_FOR_CODES]


def fill(index: Any, rows: RowFile) -> None:
    """File each row in its nearest cell."""
    from faiss.contrib.ivf_tools import add_preassigned

    centres = centres_of(index)
    for vectors in rows.blocks():
        add_preassigned(index, vectors, nearest_cells(vectors, centres, 1).rows[:, 0])


def centres_of(index: Any) -> Array:
    """The centre of each of an IVF index's cells."""
    return index.quantizer.reconstruct_n(0, index.nlist)


def nearest_cells(vectors: Array, centres: Array, count: int) -> Ranked:
    """A few cells for each unit vector, nearest first, with their squared distances as scores."""
    found, step = Ranked.empty(len(vectors), count), CLOSENESSES_AT_ONCE // len(centres) + 1
    # With a last column for the centres' lengths, one product gives the distances.
    weights = np.vstack([-2 * centres.T, 1 + np.einsum("cd,cd->c", centres, centres)])
    vectors = np.column_stack([vectors, np.ones(len(vectors), np.float32)])
    for start in range(0, len(vectors), step):
        batch = slice(start, start + step)
        squares = vectors[batch] @ weights
        for rank in range(count):
            nearest = np.arange(len(squares)), squares.argmin(axis=1)
            found.rows[batch, rank], found.scores[batch, rank] = nearest[1], squares[nearest]
            squares[nearest] = np.inf
    return found
