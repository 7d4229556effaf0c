"""What slide search hands to its callers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from engine.arrays import Array
from engine.records.training import HeldOut, TrainingReport
from engine.geometry import Region
from engine.naming import folded


@dataclass(frozen=True)
class CaseHit:
    """A similar slide. `label` is its confirmed one; `confidence` is of `predicted_label`.

    So are the marks `unusual` and `unsure`.
    """

    slide_id: str
    score: float
    label: str | None
    predicted_label: str | None
    confidence: float | None
    patient: str | None
    site: str | None
    hospital: str | None
    unusual: bool = False
    unsure: bool = False


@dataclass(frozen=True)
class CaseResult:
    """The answer for one slide. Labels are of the column `target`.

    `slide_id` is None for a file that was kept out of the archive, and `joined` says that this
    query added it. `trained_on` says that the model learnt from it, so that its prediction is no
    independent opinion.
    """

    query: str
    slide_id: str | None
    embedding_set: str
    target: str
    predicted_label: str | None
    confidence: float | None
    probabilities: Mapping[str, float]
    unsure: bool
    unusual: bool
    joined: bool
    trained_on: bool
    hits: tuple[CaseHit, ...]
    notes: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Patch:
    """A row of a slide's bag, and where it lies if that is known."""

    slide_id: str
    index: int
    region: Region | None


@dataclass(frozen=True)
class PatchHit:
    """A slide's patch that is most like the query patch, with the slide's labels."""

    patch: Patch
    score: float
    label: str | None
    predicted_label: str | None
    unusual: bool
    unsure: bool


@dataclass(frozen=True)
class PatchPair:
    """A patch of each of two slides, and their cosine."""

    first: Patch
    second: Patch
    score: float


@dataclass(frozen=True)
class AttentionMap:
    """Each patch's share of a slide's vector: equal shares unless a model is `trained`.

    `boxes` holds centre x, centre y and side in level-0 pixels, or is None where unknown.
    """

    weights: Array
    boxes: Array | None
    trained: bool


@dataclass(frozen=True)
class BankSlide:
    """One slide of the bank. `label` is confirmed; `confidence` is of `predicted_label`.

    `held_out_label` is the prediction to score: that of a model which never saw the patient.
    """

    slide_id: str
    label: str | None
    predicted_label: str | None
    confidence: float | None
    patient: str | None
    site: str | None
    joined_at: datetime
    by_query: bool
    held_out_label: str | None
    held_out_confidence: float | None

    @property
    def fairest_label(self) -> str | None:
        """The held-out prediction if there is one, since a model recalls what it was taught."""
        return self.held_out_label or self.predicted_label

    @property
    def disputed(self) -> bool:
        """Whether that prediction is not the confirmed label."""
        both = self.label and self.fairest_label
        return bool(both) and folded(self.label) != folded(self.fairest_label)


@dataclass(frozen=True)
class BankEntry(BankSlide):
    """The same, with the marks of its prediction."""

    unusual: bool
    unsure: bool


@dataclass(frozen=True)
class MapPoint:
    """A slide on the bank's flat map. The axes have no unit. Only unconfirmed slides are marked."""

    slide_id: str
    x: float
    y: float
    label: str | None
    predicted_label: str | None
    site: str | None
    unusual: bool
    unsure: bool


@dataclass(frozen=True)
class TrainingResult:
    """How well a new model predicts the `held_out` slides. `confusion` is true by predicted."""

    embedding_set: str
    target: str
    seed: int
    classes: tuple[str, ...]
    trained_slides: int
    held_out: HeldOut
    held_out_slides: int
    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    confusion: tuple[tuple[int, ...], ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ModelSummary:
    """The serving model of a set: its run, and the ids of the slides that shaped it.

    `out_of_fold` has the label and confidence with which each of those was scored, if it was.
    """

    embedding_set: str
    trained: datetime
    report: TrainingReport
    trained_on: frozenset[str]
    validated_on: frozenset[str]
    out_of_fold: Mapping[str, tuple[str, float]] = field(default_factory=dict)

    def outcome(self) -> TrainingResult:
        """The part of this that does not depend on how the model is made."""
        report, scores = self.report, self.report.scores
        return TrainingResult(
            embedding_set=self.embedding_set,
            target=report.target,
            seed=report.seed,
            classes=tuple(report.classes),
            trained_slides=report.trained_slides,
            held_out=report.held_out,
            held_out_slides=scores.slides,
            accuracy=scores.accuracy,
            balanced_accuracy=scores.balanced_accuracy,
            calibration_error=scores.calibration_error,
            confusion=tuple(map(tuple, scores.confusion)),
            notes=tuple(report.notes),
        )
