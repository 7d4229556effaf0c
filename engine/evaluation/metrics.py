"""The score of one query, by each of the papers' metrics. A missing hit scores nothing."""

import math
from collections.abc import Sequence
from itertools import combinations

from engine.records.runs import CUTOFFS, TOP_SCORE, majority


def mean_at(values: Sequence[float], k: int) -> float:
    """The mean over the first `k` places of a list: Sim@k, IoU@k and precision@k."""
    return sum(values[:k]) / k


def ndcg(relevant: Sequence[bool], k: int) -> float:
    """Discounted cumulative gain, against a list of `k` relevant hits."""
    discounts = [1 / math.log2(rank + 1) for rank in range(1, k + 1)]
    gains = (discount for discount, hit in zip(discounts, relevant, strict=False) if hit)
    return sum(gains) / sum(discounts)


def region_scores(overlaps: Sequence[float], similarities: Sequence[float]) -> dict[str, float]:
    """URICA's metrics, from each hit's IoU with the true region and its cosine to it."""
    lists = {"mIoU": overlaps, "mSim": similarities}
    return {f"{name}@{k}": mean_at(values, k) for name, values in lists.items() for k in CUTOFFS}


def precision_scores(label: str | None, found: Sequence[str | None]) -> dict[str, float]:
    """The share of hits that have the query's label."""
    return {f"precision@{k}": mean_at([one == label for one in found], k) for k in CUTOFFS}


def slide_scores(label: str | None, found: Sequence[str | None]) -> dict[str, float]:
    """Both papers' slide metrics. URICA's mMV and CLEAR-WSI's Acc_MV are one formula."""
    votes = {
        f"{name}@{k}": float(majority(found[:k]) == label)
        for name in ("mMV", "Acc_MV")
        for k in CUTOFFS
    }
    return votes | {f"NDCG@{k}": ndcg([one == label for one in found], k) for k in CUTOFFS}


def reader_scores(scores: Sequence[int], ranks: Sequence[int]) -> dict[str, float]:
    """URICA's appendix F.5, from a rater's scores and ranks of hits in the search's order."""
    inverted = [earlier > later for earlier, later in combinations(ranks, 2)]
    differences = [abs(one - other) for one, other in combinations(scores, 2)]
    return {
        "order_quality": 1 - sum(inverted) / len(inverted),
        "mean_similarity": sum(scores) / len(scores),
        "consistency": 1 - sum(differences) / len(differences) / TOP_SCORE,
    }
