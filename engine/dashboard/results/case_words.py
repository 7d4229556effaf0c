"""What is said of a similar case, on its card and in a figure."""

from engine.figures import captions
from engine.records.cases import CaseHit, doubts_text


def diagnosis(hit: CaseHit) -> str:
    """The confirmed label, or else the predicted one."""
    if hit.label is None and hit.predicted_label:
        return f"Predicted: {hit.predicted_label}"
    return hit.label or captions.NO_LABEL


def diagnosis_doubts(hit: CaseHit) -> str | None:
    """The reasons to doubt that diagnosis, if it is only predicted."""
    return None if hit.label else doubts_text(hit.unusual, hit.unsure)
