"""The two baselines that rank by a distance alone: mean pooling and Yottixel."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.evaluation.slide_baselines.cohort import Case, Pool, Ranker, hamming


def mean_pooling(bank: Sequence[Case]) -> Ranker:
    """The cosine between the means of two bags."""
    means = np.array([case.mean for case in bank])

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        rows = np.flatnonzero(allowed)
        return rows[np.argsort(-means[rows] @ query.mean, kind="stable")[:k]].tolist()

    return rank


def yottixel(bank: Sequence[Case]) -> Ranker:
    """The median, over the query's barcodes, of the least distance to any of a slide's."""
    pool = Pool.of([case.mosaic_codes for case in bank])

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        among = pool.among(allowed)
        rows, starts = np.unique(among.owners, return_index=True)
        least = np.minimum.reduceat(hamming(query.mosaic_codes, among.patches), starts, axis=1)
        return rows[np.argsort(np.median(least, axis=0), kind="stable")[:k]].tolist()

    return rank
