"""Scoring a model's predictions against confirmed labels."""

import numpy as np

from engine.arrays import Array
from engine.records.training import Scores

_CONFIDENCE_BINS = 10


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
