"""URICA's appendix F.5: people score and rank a search's hits without knowing its order."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from engine.errors import SlideScoutError
from engine.evaluation.figures import summarise
from engine.evaluation.metrics import reader_scores
from engine.evaluation.readable import readable_slides
from engine.evaluation.region_experiment import draw_queries, resolved
from engine.evaluation.region_judge import other_patients, places_of
from engine.evaluation.trials import patients_numbered, site_of
from engine.naming import folded, holds_word
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records.experiments import RegionSettings, StudySettings
from engine.records.regions import RegionOptions, SlideFilter
from engine.records.runs import HITS, OVERALL, TOP_SCORE, Figure, Trial
from engine.records.slides import SlideRecord
from engine.records.studies import Rating, Study, StudyState, rater_key, shown_order
from engine.regions.search import search_regions
from engine.regions.similar import Question
from engine.sets.opened import OpenSets, RegionSets
from engine.store.folder import Store
from engine.store.studies import CaseRow, StudyTables

Answers = Sequence[int | None]
"""One answer for each hit, in the order shown. None is a question that was skipped."""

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
        cases, notes = _draw_cases(sets, settings, on_progress)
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
        rater = rater_key(rater)
        given = [score for score in scores if score is not None and score in range(TOP_SCORE + 1)]
        ranked = [rank for rank in ranks if rank is not None]
        if not len(given) == len(scores) == HITS:
            raise SlideScoutError(f"Give each of the {HITS} regions a score from 0 to {TOP_SCORE}.")
        if sorted(ranked) != list(range(1, HITS + 1)):
            raise SlideScoutError(f"Use each rank from 1 to {HITS} once.")
        # They are kept in the search's order.
        places = np.argsort(shown_order(study.seed, number, rater))
        rating = Rating(number, rater, [given[at] for at in places], [ranked[at] for at in places])
        if not self._tables.rate(study.study_id, rating):
            raise SlideScoutError("This case has left the study, with one of its slides. Go on.")

    def delete(self, study: Study) -> None:
        """Forget a study and its ratings."""
        self._tables.delete(study.study_id)


def _draw_cases(
    sets: RegionSets, settings: StudySettings, on_progress: OnProgress
) -> tuple[list[Trial], list[str]]:
    """Unscored trials with five hits each, sites mixed, and notes on what could not be drawn."""
    searched = sets.similar
    asking = RegionSettings(count=settings.cases_a_site, trisections=False, seed=settings.seed)
    asking = resolved(asking, searched.slides)
    sites = defaultdict(list)
    readable, notes = readable_slides(searched)
    for slide in readable:
        sites[site_of(slide)].append(slide)
    cases = []
    for number, (site, slides) in enumerate(sites.items()):
        try:
            for done, query in enumerate(draw_queries(searched.store, slides, asking)):
                on_progress(
                    Progress((number + done / asking.count) / len(sites), f"Searching: {site}")
                )
                slide = searched.snapshot.slide(query.slide_id)
                only = other_patients(slide) if settings.other_patients else SlideFilter()
                question = Question(RegionOptions(HITS, query.mpp, only))
                hits = search_regions(sets, query.image, question).hits
                asked, *found = places_of(searched.snapshot, [query, *hits])
                if len(found) == HITS:
                    name = searched.embedding_set.name
                    cases.append(Trial(name, asked, slide.patient_key, site, {}, tuple(found)))
        except SlideScoutError as error:
            notes.append(f"{site}: {error}")
    if not cases:
        advice = "Add slides of other patients, or let hits come from the query's own."
        raise SlideScoutError(notes[-1] if notes else f"No query has {HITS} hits. {advice}")
    order = np.random.default_rng(settings.seed).permutation(len(cases))
    return [cases[position] for position in order], notes


def _check_title(title: str, slides: Iterable[SlideRecord]) -> None:
    """A title would keep a name after its slide was removed, and show it to blinded raters."""
    if title == StudySettings.title:
        return
    words = folded(title)
    for name in (name for slide in slides for name in (slide.slide_id, slide.patient) if name):
        if len(key := folded(name)) >= _SHORTEST_NAME and holds_word(words, key):
            raise SlideScoutError(
                f"The study's title holds {name!r}, which is a slide or a patient of this archive. "
                "Raters see the title, so leave that out."
            )
