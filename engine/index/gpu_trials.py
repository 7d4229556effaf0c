"""The process that tries FAISS on the card: `python -m engine.index.gpu_trials ROWS`."""

import json
import math
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np

from engine.arrays import Array, unit_rows
from engine.hardware import Trial, timed
from engine.index.gpu import CHECKED_K, MIN_RECALL, empty_index
from engine.index.isolation import ISOLATE_VARIABLE, load_faiss
from engine.index.ranking import Ranked, best_rows, recall

_WIDTH, _QUERIES = 64, 256


def search_trials(count: int) -> list[Trial]:
    """Search so many generated vectors in each way that the card does, and exactly on the CPU."""
    faiss = load_faiss()
    if not faiss.get_num_gpus():
        return []
    random = np.random.default_rng(0)
    centres = unit_rows(random.standard_normal((math.isqrt(count), _WIDTH), np.float32))

    def scattered(count: int) -> Array:
        noise = random.standard_normal((count, _WIDTH), np.float32) / 16
        return unit_rows(centres[random.integers(len(centres), size=count)] + noise)

    bank, queries = scattered(count), scattered(_QUERIES)
    exact, seconds_on_cpu = timed(lambda: best_rows(bank, queries, CHECKED_K))

    def trial(work: str, search: Callable[[], tuple[Array, Array]]) -> Trial:
        (_, rows), seconds = timed(search)
        scores = np.einsum("qkd,qd->qk", bank.take(rows, axis=0, mode="clip"), queries)
        share = recall(Ranked(scores, rows), exact, tolerance=1e-3)
        return Trial(work, share, MIN_RECALL, seconds_on_cpu / seconds)

    resources, metric = faiss.StandardGpuResources(), faiss.METRIC_INNER_PRODUCT
    in_memory = partial(faiss.knn_gpu, resources, queries, bank, CHECKED_K, metric=metric)
    trials = [trial("slide search", in_memory)]
    for work, cells in (("flat index", None), ("IVF index", centres)):
        index = empty_index(resources, _WIDTH, cells)
        index.add(bank)
        trials.append(trial(work, partial(index.search, queries, CHECKED_K)))
    return trials


if __name__ == "__main__":
    os.environ.pop(ISOLATE_VARIABLE, None)  # This already is a process of FAISS's own.
    print(json.dumps([asdict(trial) for trial in search_trials(int(sys.argv[1]))]))
