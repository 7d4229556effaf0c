"""SISH and RetCCL: each query patch gathers a bag of hits, and bags of one label are trusted.

Both read the bank's labels while they rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from engine.arrays import Array
from engine.evaluation.slide_baselines.cohort import Case, Pool, Ranker, hamming

_TOP = 5
_NEAR_SHARE = 0.05
"""The published limits suit their own encoders, and can empty every bag of another's features.
So the nearest pairs of patches, this share of them, always count as hits."""
_RETCCL_LEAST_COSINE = 0.7


@dataclass(frozen=True)
class _Bag:
    """One query patch's hits, best first: their cases' rows and scores, and each label's share."""

    owners: Array
    scores: Array
    shares: Array

    @property
    def entropy(self) -> float:
        return float(entr(self.shares).sum())

    @property
    def top_mean(self) -> float:
        return float(self.scores[:_TOP].mean())


class _Labels:
    def __init__(self, bank: Sequence[Case]) -> None:
        self.codes = np.unique([case.label for case in bank], return_inverse=True)[1]

    def weights(self, allowed: Array) -> Array:
        """For each case, the inverse of the number of allowed cases with its label."""
        counts = np.bincount(self.codes, allowed)
        return 1 / np.maximum(counts, 1)[self.codes]

    def shares(self, owners: Array, weights: Array) -> Array:
        """Each label's share of the hits' weight."""
        totals = np.bincount(self.codes[owners], weights, self.codes.max() + 1)
        return totals / max(totals.sum(), 1e-12)


def sish(bank: Sequence[Case]) -> Ranker:
    """SISH's ranking, with an exact Hamming scan in place of its VQ-VAE keys."""
    pool, labels = Pool.of([case.mosaic_codes for case in bank]), _Labels(bank)

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        among, weights = pool.among(allowed), labels.weights(allowed)
        distances = hamming(query.mosaic_codes, among.patches)
        limit, bags = np.quantile(distances, _NEAR_SHARE), []
        for row in distances[distances.min(axis=1) <= limit]:
            hits = _best_first(row, row <= limit)
            owners = among.owners[hits]
            votes = weights[owners] / np.arange(1, len(hits) + 1)
            bags.append(_Bag(owners, row[hits], labels.shares(owners, votes)))
        bags = _of_usual_size(bags)
        tau = np.mean([bag.top_mean for bag in bags]) + 1e-9
        close = sorted((bag for bag in bags if bag.top_mean <= tau), key=lambda bag: bag.entropy)
        found: dict[int, tuple[float, float]] = {}
        for bag in _agreeing(close):
            for owner, distance in zip(bag.owners.tolist(), bag.scores.tolist(), strict=True):
                if distance > tau and np.count_nonzero(bag.shares) > 1:
                    break
                found.setdefault(owner, (bag.entropy, distance))
        return sorted(found, key=found.__getitem__)[:k]

    return rank


def retccl(bank: Sequence[Case]) -> Ranker:
    """RetCCL's ranking, surest bags first. Each bag names one slide, so the list may be short."""
    pool, labels = Pool.of([case.mosaic_vectors for case in bank]), _Labels(bank)

    def rank(query: Case, allowed: Array, k: int) -> Sequence[int]:
        weights, usable = labels.weights(allowed), allowed[pool.owners]
        cosines = (query.mosaic_vectors @ pool.patches.T)[:, usable]
        limit, bags = min(_RETCCL_LEAST_COSINE, np.quantile(cosines, 1 - _NEAR_SHARE)), []
        for row in cosines[cosines.max(axis=1) >= limit]:
            hits = _best_first(-row, row >= limit)
            owners = pool.owners[usable][hits]
            votes = weights[owners] * (row[hits] + 1) / 2
            bags.append(_Bag(owners, row[hits], labels.shares(owners, votes)))
        usual = sum(bag.top_mean for bag in bags) / len(cosines) - 1e-6
        nominees = []
        for bag in sorted(bags, key=lambda bag: bag.entropy):
            if bag.top_mean >= usual:
                top = labels.codes[bag.owners[:_TOP]]
                nominees.append(int(bag.owners[np.bincount(top)[top].argmax()]))
        return list(dict.fromkeys(nominees))[:k]

    return rank


def _best_first(costs: Array, passing: Array) -> Array:
    hits = np.flatnonzero(passing)
    return hits[np.argsort(costs[hits], kind="stable")]


def _of_usual_size(bags: list[_Bag]) -> list[_Bag]:
    sizes = [len(bag.owners) for bag in bags]
    if len(set(sizes)) <= 3:
        return bags
    low, high = np.percentile(sizes, [5, 95])
    return [bag for bag in bags if low < len(bag.owners) < high] or bags


def _agreeing(bags: list[_Bag]) -> list[_Bag]:
    """Drop those of the first five bags that favour another label than the five do together."""
    first = bags[:_TOP]
    favourites = [bag.shares.argmax() for bag in first]
    pooled = np.sum([bag.shares for bag in first], axis=0)
    winner = max(favourites, key=lambda label: pooled[label])
    return [bag for bag in first if bag.shares.argmax() == winner] + bags[_TOP:]
