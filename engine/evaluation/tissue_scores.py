"""The scores of one list of similar tissue. A missing hit scores nothing."""

from collections.abc import Sequence
from itertools import accumulate

from engine.evaluation.metrics import mean_at
from engine.records.runs import TISSUE_CUTOFFS, TISSUE_HITS

_MAP = f"mAP@{TISSUE_HITS}"


def list_scores(right: Sequence[bool]) -> dict[str, float]:
    """Precision, and average precision against a list in which every hit is right."""
    precisions = [found / rank for rank, found in enumerate(accumulate(map(int, right)), 1)]
    at_right = [precision * one for precision, one in zip(precisions, right, strict=True)]
    scores = {f"precision@{k}": mean_at(right, k) for k in TISSUE_CUTOFFS}
    return scores | {_MAP: mean_at(at_right, TISSUE_HITS)}


def chance_scores(share: float) -> dict[str, float]:
    """What those come to on average, if each hit is right with that probability."""
    at_right = [share * (1 + earlier * share) / (earlier + 1) for earlier in range(TISSUE_HITS)]
    scores = {f"precision@{k}": share for k in TISSUE_CUTOFFS}
    return scores | {_MAP: mean_at(at_right, TISSUE_HITS)}
