"""URICA's appendix F.5: people score and rank a search's hits without knowing its order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from engine.errors import SlideScoutError
from engine.evaluation.readable import readable_slides
from engine.evaluation.region_experiment import draw_queries, resolved
from engine.evaluation.region_judge import other_patients, places_of
from engine.evaluation.trials import site_of
from engine.progress import OnProgress, Progress
from engine.records.experiments import RegionSettings, StudySettings
from engine.records.regions import RegionOptions, SlideFilter
from engine.records.runs import HITS, TOP_SCORE, Trial
from engine.records.studies import Rating, shown_order
from engine.regions.search import search_regions
from engine.regions.similar import Question
from engine.sets.opened import RegionSets

Answers = Sequence[int | None]
"""One answer for each hit, in the order shown. None is a question that was skipped."""


def draw_cases(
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


def unblinded(seed: int, number: int, rater: str, scores: Answers, ranks: Answers) -> Rating:
    """Check scores and ranks given in the order shown, and put them in the search's order."""
    given = [score for score in scores if score is not None and score in range(TOP_SCORE + 1)]
    ranked = [rank for rank in ranks if rank is not None]
    if not len(given) == len(scores) == HITS:
        raise SlideScoutError(f"Give each of the {HITS} regions a score from 0 to {TOP_SCORE}.")
    if sorted(ranked) != list(range(1, HITS + 1)):
        raise SlideScoutError(f"Use each rank from 1 to {HITS} once.")
    places = np.argsort(shown_order(seed, number, rater))
    return Rating(number, rater, [given[at] for at in places], [ranked[at] for at in places])
