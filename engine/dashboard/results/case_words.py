"""A similar case's diagnosis, and the marks that cast doubt on a prediction."""

from engine.cases.labels import UNSURE_BELOW
from engine.cases.results import CaseHit, CaseResult
from engine.dashboard import wording


def diagnosis(hit: CaseHit) -> str:
    """The confirmed label, or else the predicted one."""
    if hit.label is None and hit.predicted_label:
        return f"Predicted: {hit.predicted_label}"
    return hit.label or wording.NO_LABEL


def query_marks(result: CaseResult) -> tuple[str, ...]:
    """The marks on the query's prediction."""
    return ("unusual",) * result.unusual + ("unsure",) * result.unsure


def hit_marks(hit: CaseHit) -> tuple[str, ...]:
    """The marks on a hit's prediction."""
    return ("unsure",) * (hit.confidence is not None and hit.confidence < UNSURE_BELOW)
