"""A reader study, its cases and its ratings."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.errors import SlideScoutError
from engine.records.runs import HITS, Place, Trial, trial_rows

NO_CASES_LEFT = "Each case of this study named a slide that has been removed. Draw a new study."


@dataclass(frozen=True)
class Study:
    """One study of the set `set_name`. `seed` drew its cases and shuffles their hits."""

    study_id: str
    created_at: float
    title: str
    set_name: str
    other_patients: bool
    seed: int


@dataclass(frozen=True)
class Rating:
    """One rater's scores and ranks of a case's hits, in the order that the search gave them."""

    number: int
    rater: str
    scores: Sequence[int]
    ranks: Sequence[int]


@dataclass(frozen=True)
class BlindedCase:
    """A case as one rater sees it, with its `hits` shuffled."""

    number: int
    query: Place
    hits: tuple[Place, ...]


@dataclass(frozen=True)
class StudyState:
    """A study as it stands: its cases by number, every rating, and each rating's trial."""

    study: Study
    cases: Mapping[int, Trial]
    ratings: Sequence[Rating]
    trials: Sequence[Trial]

    def remaining(self, rater: str) -> list[BlindedCase]:
        """The cases that this rater has yet to rate."""
        rater = rater_key(rater)
        done = {rating.number for rating in self.ratings if rating.rater == rater}
        return [
            BlindedCase(
                number,
                case.query,
                tuple(case.hits[at] for at in shown_order(self.study.seed, number, rater)),
            )
            for number, case in self.cases.items()
            if number not in done
        ]

    def rows(self) -> list[dict[str, Any]]:
        """The ratings for export. Scores and ranks follow the search's order of the hits."""
        pairs = zip(self.ratings, trial_rows(self.trials), strict=True)
        return [vars(rating) | row for rating, row in pairs]


def rater_key(name: str) -> str:
    """A rater's name as stored, so that case and spacing do not lose them their work."""
    if not name.strip():
        raise SlideScoutError("A rater needs a name or a code, to resume by. Type one.")
    return " ".join(name.split()).casefold()


def shown_order(seed: int, number: int, rater: str) -> list[int]:
    """Which hit a rater sees in each place. It is the same when the study is resumed."""
    rng = np.random.default_rng([seed, number, zlib.crc32(rater.encode())])
    return list(rng.permutation(HITS).tolist())
