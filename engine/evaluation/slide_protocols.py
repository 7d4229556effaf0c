"""Who is asked, who may answer, and whom a model may learn from. No patient is asked and taught."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.learning.splits import patient_folds, split_slides, testing_slides, unseen
from engine.records.experiments import LEAVE_ONE_OUT, PAPER_SPLIT, PROTOCOLS
from engine.records.slides import SlideRecord


@dataclass(frozen=True)
class Round:
    """Positions of some `queries`, and of the `training` slides that their model is made from."""

    queries: Array
    training: Array


@dataclass(frozen=True)
class Design:
    """Positions of the `bank`, and the rounds in which it is queried.

    With `stated_split`, training tells its own two parts apart by the `split` column.
    """

    bank: Array
    rounds: tuple[Round, ...]
    note: str
    stated_split: bool = False

    def for_training(self, slide: SlideRecord) -> SlideRecord:
        """The slide as training should see it."""
        return (
            slide if self.stated_split else replace(slide, columns={**slide.columns, "split": ""})
        )

    @property
    def queries(self) -> Array:
        """Positions of every round's queries."""
        return np.concatenate([one.queries for one in self.rounds])

    def sampled(self, most: int, seed: int) -> "Design":
        """The design with at most that many queries, drawn at random."""
        if len(self.queries) <= most:
            return self
        kept = np.random.default_rng(seed).choice(self.queries, most, replace=False)
        note = f"Only {most:,} of the {len(self.queries):,} queries were drawn."
        return self._asking(kept, [note])

    def without(self, seen: Collection[str], slides: Sequence[SlideRecord]) -> "Design":
        """The design with no query of a patient who taught the features."""
        return self._asking(*unseen(slides, self.queries, seen))

    def _asking(self, kept: Array, notes: Sequence[str]) -> "Design":
        rounds = [replace(one, queries=np.intersect1d(one.queries, kept)) for one in self.rounds]
        note = " ".join([self.note, *notes])
        return replace(self, rounds=tuple(one for one in rounds if len(one.queries)), note=note)


def usual_protocol(slides: Sequence[SlideRecord]) -> str:
    """The paper's split where the archive states one."""
    return PAPER_SPLIT if testing_slides(slides) else LEAVE_ONE_OUT


def design(protocol: str, slides: Sequence[SlideRecord], target: str, seed: int) -> Design:
    """Lay out a protocol over labelled slides."""
    if protocol == PAPER_SPLIT:
        return _paper_split(slides, target, seed)
    if protocol != LEAVE_ONE_OUT:
        raise SlideScoutError(
            f"There is no protocol {protocol!r}. Choose {' or '.join(PROTOCOLS)}."
        )
    everyone = np.arange(len(slides))
    rounds = [Round(f.validation, f.train) for f in patient_folds(slides, everyone, target, seed)]
    note = "Every slide is a query, and the bank is every other patient's slides."
    return Design(everyone, tuple(rounds), note)


def _paper_split(slides: Sequence[SlideRecord], target: str, seed: int) -> Design:
    split = split_slides(slides, target, seed)
    rest = np.union1d(split.train, split.validation)
    if len(split.test) and len(rest) == len(split.train) + len(split.validation):
        note = (
            "By the split column: `train` teaches, `val` is the bank, and `test` are the queries."
        )
        return Design(split.validation, (Round(split.test, rest),), note, stated_split=True)
    fifths = [fold.validation for fold in patient_folds(slides, rest, target, seed)]
    queries = split.test if len(split.test) else fifths.pop()
    bank, training = fifths.pop(), np.sort(np.concatenate(fifths))
    note = (
        f"The archive states no full split, so patients were dealt by the seed: {len(training):,} "
        f"slides teach, {len(bank):,} are the bank and {len(queries):,} are queries."
    )
    return Design(bank, (Round(queries, training),), note)
