"""URICA's region experiment: does each method find where a query came from, and its like?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from engine.errors import SlideScoutError
from engine.evaluation.readable import readable_slides
from engine.evaluation.region_judge import Judge
from engine.evaluation.region_methods import RegionMethod, region_method
from engine.evaluation.region_queries import (
    RegionQuery,
    is_searchable,
    region_queries,
    whole_images,
)
from engine.evaluation.trials import UnsavedRun, patient_notes
from engine.limits import check_range, check_seed
from engine.notes import Note, Remedy
from engine.progress import OnProgress, Progress, portion, step_of
from engine.records.experiments import (
    MOST_QUERIES,
    QUERY_CHOICES,
    QUERY_KINDS,
    REGION_METHODS_COMPARED,
    WHOLE,
    RegionSettings,
    compares_sets,
)
from engine.records.regions import EVERY_SLIDE
from engine.records.runs import HITS, Trial
from engine.records.sets import REGION_METHODS
from engine.records.slides import SlideRecord
from engine.sets.opened import OpenSet, OpenSets
from engine.sets.roles import sets_for
from engine.sets.scales import guessed_scale_notes, working_mpp
from engine.store.folder import Store
from engine.store.snapshot import Snapshot

_SCALE_STATED = ("rotated", WHOLE)
_SLOW_TO_PREPARE = ("sift", "sample")
_MOST_QUICKLY_OPENED = 200
"""With more slides than this, `slide` is slow to prepare too: it opens every file."""
_ROOMY_MICRONS = 1400
"""The side of a slide on which a 448 px square at 2 µm/px can turn freely."""
_OFFLINE_NOTE = (
    "Those give no queries, sift, sample and slide cannot find them, and a hit on one counts 0 in "
    "mSim."
)
_KEYPOINT_NOTE = (
    "dense finds the same tissue by keypoints, which no stride or encoder changes, so mIoU@1 "
    "stays as it is. Read mSim@5 and any label precision, which are of similar tissue."
)
_MERGING_NOTE = (
    "mIoU@1 is the headline. The paper's @3 and @5 reward repeats of the true box, which urica "
    "returns (merging is off) and a list of different places, such as dense's, does not."
)


def available_region_methods(snapshot: Snapshot) -> list[str]:
    """The methods that need nothing more to be indexed."""
    indexed = {known.method for known in sets_for(snapshot, "similar")}
    if not indexed:
        return []
    return [
        name for name in REGION_METHODS_COMPARED if name in indexed or name not in REGION_METHODS
    ]


def keypoint_notes(compared: Iterable[OpenSet]) -> list[str]:
    """What to read in a comparison of sets, if they leave locating to keypoints."""
    return [] if any("locate" in one.kind.roles for one in compared) else [_KEYPOINT_NOTE]


def measure_regions(
    open_sets: OpenSets, settings: RegionSettings, on_progress: OnProgress
) -> UnsavedRun:
    """Put the same queries to every method."""
    searched = open_sets.similar()
    usable = available_region_methods(searched.snapshot)
    slow = [*_SLOW_TO_PREPARE, *(["slide"] if len(searched.slides) > _MOST_QUICKLY_OPENED else [])]
    skipped = slow if settings.quick and not settings.methods else []
    names = [name for name in dict.fromkeys(settings.methods or usable) if name not in skipped]
    slides, notes = _common_slides(open_sets, names)
    if skipped:
        notes.append(f"This was a quick run, without {', '.join(skipped)}.")
    settings = resolved(replace(settings, methods=names), slides)
    methods = {}
    for number, name in enumerate(names):
        stage = step_of(portion(on_progress, 0, 0.3), number, len(names))
        methods[name] = region_method(open_sets, name, stage)
    asking = portion(on_progress, 0.3, 1)
    trials, query_notes = run_queries(searched, slides, methods, settings, asking)
    asked = len(trials) // len(names)
    if "urica" not in usable:
        notes.append(Note("There is no urica set to compare with.", Remedy.INDEX_URICA))
    title, caveats = searched.embedding_set.name, [_MERGING_NOTE]
    if compares_sets(names):
        title = f"{len(names)} sets compared"
        caveats = keypoint_notes(map(open_sets.similar, names))
    return UnsavedRun(
        f"{asked:,} {settings.queries} queries, {title}",
        asdict(settings) | {"embedding_set": searched.embedding_set.name},
        trials,
        [*caveats, *notes, *guessed_scale_notes(slides), *query_notes],
        searched.snapshot.slides,
    )


def resolved(settings: RegionSettings, slides: Sequence[SlideRecord]) -> RegionSettings:
    """Checked settings, with whole images as queries where most slides are too small to cut."""
    check_range("number of queries", settings.count, 1, MOST_QUERIES)
    check_seed(settings.seed)
    if settings.queries is None:
        sides = [min(slide.width, slide.height) * working_mpp(slide) for slide in slides]
        return replace(settings, queries="rotated" if np.median(sides) >= _ROOMY_MICRONS else WHOLE)
    if settings.queries not in QUERY_CHOICES:
        raise SlideScoutError(
            f"There are no {settings.queries!r} queries. Choose from {', '.join(QUERY_CHOICES)}."
        )
    return settings


def draw_queries(
    store: Store, slides: Sequence[SlideRecord], settings: RegionSettings
) -> Iterator[RegionQuery]:
    """The queries that resolved settings ask for. Each whole image is asked at most once."""
    kind, count, seed = settings.queries, settings.count, settings.seed
    if kind in QUERY_KINDS:
        return region_queries(store, slides, kind, count, seed, trisections=settings.trisections)
    return whole_images(store, slides, count, seed)


def run_queries(
    searched: OpenSet,
    slides: Sequence[SlideRecord],
    methods: Mapping[str, RegionMethod],
    settings: RegionSettings,
    on_progress: OnProgress,
) -> tuple[list[Trial], list[str]]:
    """A trial for each query and method, and notes. Taking turns, all methods meet one load."""
    count = min(settings.count, len(slides)) if settings.queries == WHOLE else settings.count
    judge, trials = Judge(searched), []
    queries = filter(is_searchable, draw_queries(searched.store, slides, settings))
    for number, query in enumerate(queries):
        mpp = query.mpp if settings.queries in _SCALE_STATED else None
        for name, method in methods.items():
            on_progress(Progress(number / count, f"Query {number + 1} of {count}: {name}"))
            if number == 0:
                method(query.image, mpp, HITS, EVERY_SLIDE)  # Loading a model is not searching.
            trials.append(judge.trial(name, method, query, mpp))
    if not trials:
        raise SlideScoutError("Every query was blank. Check the slides' tissue masks.")
    notes = _precision_notes(searched.slides, trials)
    if blank := count - len(trials) // len(methods):
        note = f"{blank:,} of {count:,} queries came out blank, and count in no method's figures."
        notes.insert(0, note)
    return trials, notes


def _precision_notes(slides: Sequence[SlideRecord], trials: Sequence[Trial]) -> list[str]:
    """What label precision rests on, and what guessing would score."""
    by_id = {slide.slide_id: slide for slide in slides}
    queries = [trial for trial in trials if trial.method == trials[0].method]
    asked = [by_id[trial.query.slide_id] for trial in queries if "precision@1" in trial.scores]
    if not asked:
        return ["No query's label is shared by another patient, so there is no label precision."]
    shares = {
        slide.slide_id: np.mean(
            [
                other.label == slide.label
                for other in slides
                if other.patient_key != slide.patient_key
            ]
        )
        for slide in asked
    }
    chance = np.mean([shares[slide.slide_id] for slide in asked])
    return [
        f"Label precision counts the {len(asked):,} of {len(queries):,} queries whose label "
        f"another patient has. Slides picked at random would score {chance:.2f}.",
        *patient_notes(slides),
    ]


def _common_slides(
    open_sets: OpenSets, names: Sequence[str]
) -> tuple[list[SlideRecord], list[str]]:
    """The readable slides that every method has indexed, and notes if that is not all of them."""
    default = open_sets.similar()
    sets = [name for name in names if name in REGION_METHODS or name in default.snapshot.sets]
    used = [default, *map(open_sets.similar, sets)]
    readable, offline = readable_slides(default)
    notes = [f"{note} {_OFFLINE_NOTE}" for note in offline]
    slides = [s for s in readable if all(s.slide_id in one.positions for one in used)]
    if not slides:
        raise SlideScoutError(
            f"No slide is in all of {', '.join(one.embedding_set.name for one in used)}. "
            "Index the same slides with each method."
        )
    if all(one.positions.keys() == default.positions.keys() for one in used):
        return slides, notes
    return slides, [
        *notes,
        f"Queries come from the {len(slides):,} slides that every method has. The methods search "
        "different numbers of slides, which favours the one with fewest.",
    ]
