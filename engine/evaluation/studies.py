"""Reader studies, which raters may leave and resume."""

import re
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace

from engine.errors import SlideScoutError
from engine.evaluation.figures import summarise
from engine.evaluation.metrics import reader_scores
from engine.evaluation.reader_study import Answers, draw_cases, unblinded
from engine.evaluation.trials import patients_numbered
from engine.naming import folded
from engine.progress import OnProgress, ignore_progress
from engine.records.experiments import StudySettings
from engine.records.runs import OVERALL, Figure, Trial
from engine.records.slides import SlideRecord
from engine.records.studies import (
    Study,
    StudyState,
    rater_key,
)
from engine.sets.opened import OpenSets
from engine.store.folder import Store
from engine.store.studies import CaseRow, StudyTables

_SHORTEST_NAME = 3
"""A slide called 1 or A must not forbid "Study 1"."""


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
        trials = [
            replace(cases[one.number], scores=reader_scores(one.scores, one.ranks))
            for one in ratings
        ]
        return StudyState(study, cases, ratings, trials)

    def figures(self, state: StudyState) -> list[Figure]:
        """Order quality, mean similarity and consistency, overall and by site."""
        return summarise(state.trials, state.study.seed, (OVERALL, "site"))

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
