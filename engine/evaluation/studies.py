"""Reader studies, which raters may leave and resume."""

import re
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from engine.errors import SlideScoutError
from engine.evaluation.figures import OVERALL, summarise, trial_rows
from engine.evaluation.reader_study import (
    Answers,
    StudySettings,
    draw_cases,
    rated,
    shown_order,
    unblinded,
)
from engine.evaluation.trials import Place, Trial, patients_numbered
from engine.naming import folded
from engine.progress import OnProgress, ignore_progress
from engine.records.slides import SlideRecord
from engine.sets.opened import OpenSets
from engine.store.folder import Store
from engine.store.runs import Figure
from engine.store.studies import CaseRow, Rating, Study, StudyTables

NO_CASES_LEFT = "Each case of this study named a slide that has been removed. Draw a new study."

_SHORTEST_NAME = 3
"""A slide called 1 or A must not forbid "Study 1"."""


@dataclass(frozen=True)
class BlindedCase:
    """A case as one rater sees it, with its `hits` shuffled."""

    number: int
    query: Place
    hits: tuple[Place, ...]


@dataclass(frozen=True)
class StudyState:
    """A study as it stands: its cases by number, and every rating."""

    study: Study
    cases: Mapping[int, Trial]
    ratings: Sequence[Rating]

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

    def trials(self) -> list[Trial]:
        """One trial for each rating."""
        return [rated(self.cases[rating.number], rating) for rating in self.ratings]

    def figures(self) -> list[Figure]:
        """Order quality, mean similarity and consistency, overall and by site."""
        return summarise(self.trials(), self.study.seed, (OVERALL, "site"))

    def rows(self) -> list[dict[str, Any]]:
        """The ratings for export. Scores and ranks follow the search's order of the hits."""
        pairs = zip(self.ratings, trial_rows(self.trials()), strict=True)
        return [vars(rating) | row for rating, row in pairs]


class Studies:
    """An archive starts with no study and no rating."""

    def __init__(self, store: Store, open_sets: OpenSets) -> None:
        self._tables, self._open_sets = StudyTables(store.database), open_sets

    def create(
        self, settings: StudySettings, on_progress: OnProgress = ignore_progress
    ) -> tuple[Study, list[str]]:
        """Draw queries and search for them once, so that every rater sees the same. Gives notes."""
        sets = self._open_sets.for_search(settings.embedding_set)
        searched = sets.similar
        _check_title(settings.title, searched.snapshot.slides.values())
        cases, notes = draw_cases(sets, settings, on_progress)
        cases = patients_numbered(cases)
        study = Study(
            study_id=uuid.uuid4().hex[:8],
            created_at=time.time(),
            title=settings.title.strip() or StudySettings.title,
            set_name=searched.embedding_set.name,
            other_patients=settings.other_patients,
            seed=settings.seed,
        )
        rows = [CaseRow(at, case.slide_ids, case.to_json()) for at, case in enumerate(cases, 1)]
        self._tables.add(study, rows, searched.snapshot.slides)
        return study, notes

    def latest(self) -> list[Study]:
        """Every study, newest first."""
        return self._tables.studies()

    def state(self, study: Study) -> StudyState:
        """A study's cases and ratings."""
        contents, ratings = self._tables.load(study.study_id)
        cases = {number: Trial.from_json(content) for number, content in contents.items()}
        return StudyState(study, cases, ratings)

    def unfinished(self, rater: str) -> list[Study]:
        """The studies that this rater has begun and has cases left in, newest first."""
        return [
            state.study
            for state in map(self.state, self.latest())
            if 0 < len(state.remaining(rater)) < len(state.cases)
        ]

    def rate(self, study: Study, number: int, rater: str, scores: Answers, ranks: Answers) -> None:
        """Store a rater's scores and ranks of a case, given in the order that they were shown."""
        rating = unblinded(study.seed, number, rater_key(rater), scores, ranks)
        if not self._tables.rate(study.study_id, rating):
            raise SlideScoutError("This case has left the study, with one of its slides. Go on.")

    def delete(self, study: Study) -> None:
        """Forget a study and its ratings."""
        self._tables.delete(study.study_id)


def rater_key(name: str) -> str:
    """A rater's name as stored, so that case and spacing do not lose them their work."""
    if not name.strip():
        raise SlideScoutError("A rater needs a name or a code, to resume by. Type one.")
    return " ".join(name.split()).casefold()


def _check_title(title: str, slides: Iterable[SlideRecord]) -> None:
    """A title would keep a name after its slide was removed, and show it to blinded raters."""
    if title == StudySettings.title:
        return
    words = folded(title)
    for name in (name for slide in slides for name in (slide.slide_id, slide.patient) if name):
        key = folded(name)
        if (
            len(key) >= _SHORTEST_NAME
            and key in words
            and re.search(rf"(?<!\w){re.escape(key)}(?!\w)", words)
        ):
            raise SlideScoutError(
                f"The study's title holds {name!r}, which is a slide or a patient of this archive. "
                "Raters see the title, so leave that out."
            )
