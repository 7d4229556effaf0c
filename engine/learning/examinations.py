"""Scoring without a test split: no slide shapes, stops or calibrates the model that scores it."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.learning.examples import Examples
from engine.learning.fitting import Lesson, StopGroup
from engine.learning.splits import inner_fold, patient_folds


@dataclass(frozen=True)
class Examination:
    """Networks that learn from `train`, are stopped and calibrated by `group`, and then scored.

    `known` are the slides whose labels the ridge and the table of sites are made from.
    """

    train: Array
    known: Array
    group: StopGroup
    scored: Array


def plan_examinations(examples: Examples, seed: int) -> tuple[list[Lesson], list[Examination]]:
    """The ensemble's lessons, and how its own networks score each validation slide once.

    Training more networks for the scores alone would double the wait.
    """
    slides, target, first = examples.slides, examples.labels.target, examples.folds[0]
    lessons, examinations = [], []
    if all(np.array_equal(fold.validation, first.validation) for fold in examples.folds):
        # No network learns from a stated `val` split, so its patients can tune for each other.
        parts = patient_folds(slides, first.validation, target, seed)
        tried = first.validation if len(parts) > 1 else np.union1d(first.train, first.validation)
        lessons = [Lesson(first.train, tried)] * len(examples.folds)
        for part in parts:
            tuning = part.train if len(part.train) else first.train
            group = dict.fromkeys(range(len(lessons)), tuning)
            examinations.append(Examination(first.train, first.train, group, part.validation))
        return lessons, examinations
    for number, fold in enumerate(examples.folds):
        inner = inner_fold(slides, fold.train, target, seed)
        train, tuning = inner.train, inner.validation
        lessons.append(Lesson(train, np.union1d(tuning, fold.validation)))
        examinations.append(Examination(train, fold.train, {number: tuning}, fold.validation))
    return lessons, examinations
