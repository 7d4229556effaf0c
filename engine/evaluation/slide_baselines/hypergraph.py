"""HSHR's ranking, in its authors' untrained variant and at their fixed defaults."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from engine.arrays import Array
from engine.evaluation.slide_baselines.cohort import Case, Pool, Ranker, hamming
from engine.index.exact import nearest

_NEIGHBOURS = 10
_CANDIDATES = 4 * _NEIGHBOURS
"""Kept for each centre, since every query rules some slides out."""
_FAR = 1 << 20


def hshr(bank: Sequence[Case]) -> Ranker:
    """Each query joins a hypergraph of the allowed slides, whose centres link to their nearest."""
    pool = Pool.of([case.centre_codes for case in bank])
    signs = np.unpackbits(pool.patches.view(np.uint8), axis=1).astype(np.float32) * 2 - 1
    agreement, rows = nearest(signs, signs, min(_CANDIDATES, len(signs)))
    # A link is one number that sorts by distance: distance * size + the slide that it reaches.
    size, own = len(bank) + 1, len(bank)
    candidates = np.rint((signs.shape[1] - agreement) / 2).astype(int) * size + pool.owners[rows]
    reached = pool.owners[rows]

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        kept, codes = allowed[pool.owners], query.centre_codes
        across, owners = hamming(codes, pool.patches[kept]).astype(int) * size, pool.owners[kept]
        within_bank = np.where(allowed[reached[kept]], candidates[kept], _FAR * size)
        within_query = hamming(codes, codes).astype(int) * size + own
        incidence = _incidence(np.hstack([within_bank, across.T + own]), owners, size)
        from_query = np.hstack([within_query, across + owners])
        incidence += _incidence(from_query, np.full(len(codes), own), size)
        similarity = hypergraph_similarity(incidence, own)[:own]
        linked = np.flatnonzero(similarity > 0)
        return linked[np.argsort(-similarity[linked], kind="stable")[:k]].tolist()

    return rank


def hypergraph_similarity(incidence: sparse.csr_array, slide: int) -> Array:
    """One row of N(H Hᵀ) + N(Hᵀ H) + N(H + Hᵀ), where N makes each row sum to 1."""
    chosen = (np.arange(incidence.shape[0]) == slide).astype(float)
    outward, inward = incidence.T @ chosen, incidence @ chosen
    terms = (incidence @ outward, incidence.T @ inward, outward + inward)
    return np.sum([term / max(term.sum(), 1e-12) for term in terms], axis=0)


def _incidence(links: Array, owners: Array, size: int) -> sparse.csr_array:
    """H, from each centre's possible links: the one at rank r adds 1 - ln r / ln(K + 1)."""
    best = np.sort(links, axis=1)[:, :_NEIGHBOURS]
    centres, ranks = np.nonzero(best < _FAR * size)
    weights = 1 - np.log(ranks + 1) / np.log(_NEIGHBOURS + 1)
    return sparse.csr_array((weights, (owners[centres], best[centres, ranks] % size)), (size, size))
