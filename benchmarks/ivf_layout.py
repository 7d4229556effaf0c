"""Compare SlideScout's IVF files with the two that FAISS writes itself, at 4 bits a dimension.

All three get as many cells, open as many, and have their candidates scored exactly. Times are CPU
time; set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1.
"""

import argparse
import math
import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.support import print_header, print_row
from engine.arrays import Array, unit_rows
from engine.index import ivf_build
from engine.index.cells import TRAINING_ROUNDS, TRAINING_ROWS_A_CELL
from engine.index.codes import open_codes
from engine.index.faiss_files import map_index, write_index
from engine.index.isolation import load_faiss
from engine.index.ranking import recall
from engine.index.rows import RowFile, RowLayout
from engine.index.segments import INDEX

WIDTH, CLUSTERS, QUERIES, K, CANDIDATES = 64, 200, 1000, 10, 60
LAYOUT = RowLayout(WIDTH, 0)
OURS = "SlideScout"
RECIPES = {"FAISS, scalar quantiser": "SQ4", "FAISS, fast scan": f"PQ{WIDTH}x4fsr"}


def clustered(count: int) -> Array:
    """Unit vectors in overlapping clusters."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((CLUSTERS, WIDTH), np.float32)
    noise = random.standard_normal((count, WIDTH), np.float32)
    return unit_rows(centres[random.integers(CLUSTERS, size=count)] + 1.5 * noise)


def build(name: str, rows: RowFile) -> None:
    """Write the index beside the rows."""
    if name == OURS:
        ivf_build.build_ivf(rows)
        return
    faiss, cells = load_faiss(), round(math.sqrt(len(rows)))
    index = faiss.index_factory(WIDTH, f"IVF{cells},{RECIPES[name]}", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter = TRAINING_ROUNDS
    index.train(rows.sample(cells * TRAINING_ROWS_A_CELL))
    for vectors in rows.blocks():
        index.add(vectors)
    write_index(index, rows.path.with_suffix(INDEX))


def search(name: str, path: Path, queries: Array) -> tuple[float, float, Array]:
    """In a fresh process: the private MB that loading takes, ms a query, and the candidates."""
    load_faiss()
    before = private_mb()
    index: Any = open_codes(path) if name == OURS else map_index(path.with_suffix(INDEX))
    memory = private_mb() - before
    index.nprobe = 2 * math.ceil(math.sqrt(index.nlist))
    index.search(queries, CANDIDATES)
    started = time.process_time()
    candidates = index.search(queries, CANDIDATES)[1]
    return memory, 1000 * (time.process_time() - started) / len(queries), candidates


def private_mb() -> float:
    """The resident memory that no file backs."""
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


def main() -> None:
    """Print one row for each kind of file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--vectors", type=Path, help="a .npy of real 64-d unit vectors to use")
    given = parser.parse_args()
    vectors = np.load(given.vectors) if given.vectors else clustered(given.rows + QUERIES)
    vectors = np.random.default_rng(0).permutation(vectors).astype(np.float32)
    queries, vectors = vectors[:QUERIES], vectors[QUERIES:][: given.rows]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "segment.rows"
        path.write_bytes(LAYOUT.pack(vectors, np.empty((len(vectors), 0))))
        rows = RowFile(path, LAYOUT)
        exact = rows.scan(queries, K)
        print_header(f"{len(rows):,} rows", "Build, s", "Query, ms", "Private MB", f"recall@{K}")
        for name in (OURS, *RECIPES):
            started = time.process_time()
            build(name, rows)
            seconds = time.process_time() - started
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                memory, query_ms, candidates = fresh.apply(search, (name, path, queries))
            found = recall(rows.rescore(queries, candidates), exact)
            print_row(name, f"{seconds:.1f}", f"{query_ms:.2f}", f"{memory:.0f}", f"{found:.3f}")


if __name__ == "__main__":
    main()
