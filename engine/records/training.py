"""What a training run measured."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from engine.arrays import Array

HeldOut = Literal["test", "val", "cross-validation"]

_CONFIDENCE_BINS = 10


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
        values = json.loads(text)
        values["scores"] = Scores(**values["scores"])
        values["curves"] = [Epoch(**epoch) for epoch in values["curves"]]
        return cls(**values)


def calibration_error(confidences: Array, right: Array) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    bins = np.minimum((confidences * _CONFIDENCE_BINS).astype(int), _CONFIDENCE_BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


def score_predictions(probabilities: Array, codes: Array) -> Scores:
    """Score against `codes`. A label that the model lacks, -1, counts as a miss."""
    predicted = probabilities.argmax(axis=1)
    right, known = predicted == codes, codes >= 0
    confusion = np.zeros((probabilities.shape[1],) * 2, int)
    np.add.at(confusion, (codes[known], predicted[known]), 1)
    return Scores(
        slides=len(codes),
        accuracy=float(right.mean()),
        balanced_accuracy=float(np.mean([right[codes == code].mean() for code in set(codes)])),
        calibration_error=calibration_error(probabilities.max(axis=1), right),
        confusion=confusion.tolist(),
    )
