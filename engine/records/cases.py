"""What slide search is asked, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypedDict, get_args

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.geometry import Region
from engine.limits import check_hit_count, check_mpp
from engine.naming import folded
from engine.notes import Noted
from engine.records.slides import SlideLabels
from engine.records.training import HeldOut, TrainingReport

Filter = Literal["auto", "none", "sr", "ci"]

Selection = Literal["auto", "on", "off", "retrain"]
"""`auto` and `on` keep a CLAM that was trained before; `retrain` makes a new one, and a new set."""

UNSURE_BELOW = 0.7


@dataclass(frozen=True)
class Prediction:
    """A model's opinion of one slide, which is never stored among its confirmed labels.

    `unusual` says that the slide is unlike the confirmed cases, so that `confidence` means little.
    """

    label: str
    confidence: float
    unusual: bool

    @property
    def unsure(self) -> bool:
        """Whether the confidence is too low to go by."""
        return self.confidence < UNSURE_BELOW

    @property
    def doubts(self) -> str | None:
        """The words to show beside the label, if it is doubtful."""
        return doubts_text(self.unusual, self.unsure)


class DoubtFields(TypedDict):
    """A prediction's doubts, as the fields of a record or the columns of a table."""

    unusual: bool
    unsure: bool


def doubt_fields(prediction: Prediction | None) -> DoubtFields:
    """Where nothing is predicted, nothing is in doubt."""
    return {
        "unusual": bool(prediction and prediction.unusual),
        "unsure": bool(prediction and prediction.unsure),
    }


def doubts_text(unusual: bool, unsure: bool) -> str | None:
    """The doubts that apply, or None."""
    return ", ".join(("unusual",) * unusual + ("unsure",) * unsure) or None


@dataclass(frozen=True)
class CaseOptions:
    """See `Archive.similar`. `site` and `patient` override the query slide's own."""

    k: int = 5
    filter: Filter = "auto"
    same_site: bool = False
    site: str | None = None
    patient: str | None = None
    label: str | None = None
    include_own_patient: bool = False
    remember: bool = True
    mpp: float | None = None
    embedding_set: str | None = None

    def __post_init__(self) -> None:
        check_hit_count(self.k)
        check_mpp(self.mpp)
        if self.filter not in get_args(Filter):
            raise SlideScoutError(
                f"There is no filter {self.filter!r}. Choose auto, none, sr or ci."
            )
        if self.label and self.filter != "ci":
            raise SlideScoutError("Only the ci filter takes a label. Choose it, or give none.")

    @property
    def origin(self) -> SlideLabels:
        """What is said of the query's patient and site."""
        return SlideLabels(patient=self.patient or None, site=self.site or None)


@dataclass(frozen=True)
class CaseHit:
    """A similar slide. `label` is its confirmed one; `confidence` is of `predicted_label`.

    So are the doubts `unusual` and `unsure`.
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
class CaseResult(Noted):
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
    """The same, with the doubts of its prediction."""

    unusual: bool
    unsure: bool


@dataclass(frozen=True)
class ReviewItem:
    """A slide's fairest prediction, which is unconfirmed or contradicts its label.

    `runner_up` is the next likeliest label of a slide that has none. `upheld` says that a reviewer
    has kept the confirmed label against this prediction.
    """

    slide: BankSlide
    predicted_label: str
    confidence: float
    runner_up: str | None
    upheld: bool


@dataclass(frozen=True)
class Settled:
    """The label that a reviewer gave. `undo` leaves the slide as if none had been given."""

    label: str
    undo: Callable[[], None]


@dataclass(frozen=True)
class BankCounts:
    """The bank's slides by their standing. Without a model, the counts of predictions are None."""

    slides: int
    confirmed: int
    only_predicted: int | None
    disputed: int | None
    by_query: int


@dataclass(frozen=True)
class SiteScore:
    """The model on a site's held-out `slides`.

    Each of the `mistakes` is a confirmed label, the predicted one and a count, the commonest first.
    """

    site: str | None
    slides: int
    mistakes: tuple[tuple[str, str, int], ...]

    @property
    def wrong(self) -> int:
        """How many slides were mistaken."""
        return sum(count for _, _, count in self.mistakes)

    @property
    def accuracy(self) -> float:
        """The share that were not."""
        return 1 - self.wrong / self.slides


@dataclass(frozen=True)
class MapPoint:
    """A slide on the bank's flat map. The axes have no unit. Only the unconfirmed have doubts."""

    slide_id: str
    x: float
    y: float
    label: str | None
    predicted_label: str | None
    site: str | None
    unusual: bool
    unsure: bool


@dataclass(frozen=True)
class TrainingResult(Noted):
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
    An `outdated` model learnt from a slide that has since been removed.
    """

    embedding_set: str
    trained: datetime
    report: TrainingReport
    trained_on: frozenset[str]
    validated_on: frozenset[str]
    out_of_fold: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    outdated: bool = False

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
