"""What a training run measured."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

import msgspec

HeldOut = Literal["test", "val", "cross-validation"]


@dataclass(frozen=True)
class Epoch:
    """One point of the learning curves, as the mean over the attention networks."""

    train_loss: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True)
class Scores:
    """Predictions against confirmed labels, as shares. `confusion` is true by predicted."""

    slides: int
    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    confusion: list[list[int]]


@dataclass(frozen=True)
class TrainingReport:
    """One run. `scores` are of the `held_out` slides; `best_epoch` counts from 1."""

    target: str
    seed: int
    classes: list[str]
    trained_slides: int
    held_out: HeldOut
    scores: Scores
    curves: list[Epoch]
    best_epoch: int
    notes: list[str]

    def to_json(self) -> str:
        """The report as stored."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "TrainingReport":
        """Read what `to_json` wrote."""
        return msgspec.convert(json.loads(text), cls)
