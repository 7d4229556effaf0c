"""Both papers' slide experiment: do a slide's nearest cases share its label?

Models are trained afresh and kept in memory, so the archive's own model and bank never change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.evaluation.slide_baselines.cohort import Case
from engine.evaluation.slide_bench import Bench
from engine.evaluation.slide_methods import (
    BASELINES,
    TRAINED,
    VOTES,
    anchor_votes,
    method_notes,
    trained_makers,
)
from engine.evaluation.slide_protocols import Design, design, usual_protocol
from engine.evaluation.trials import UnsavedRun, patient_notes, site_of
from engine.learning.bags import LazyBags
from engine.learning.labels import label_key, stated
from engine.learning.model import SlideModel
from engine.learning.splits import Split, split_slides, with_one_fold
from engine.limits import check_seed
from engine.notes import Remedy
from engine.progress import OnProgress, portion, step_of
from engine.pytorch import fetch_torch
from engine.records.experiments import SLIDE_METHODS, SlideSettings
from engine.records.runs import Trial
from engine.records.sets import EmbeddingSet
from engine.records.slides import spellings
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSet, OpenSets
from engine.sets.roles import sets_for
from engine.sets.teachers import seen_slides
from engine.store.folder import Store
from engine.store.snapshot import Snapshot

_MOST_QUICK_QUERIES = 500
_QUICK_NOTE = "This was a quick run: auto had one attention network, not its usual ensemble."
_TOO_FEW_TO_TRAIN = (
    "With the queries' patients held out, training needs 2 or more labels with 2 or more patients "
    "each. Label more patients' slides."
)


def measure_slides(
    store: Store,
    open_sets: OpenSets,
    features: EmbeddingSet,
    settings: SlideSettings,
    on_progress: OnProgress,
) -> UnsavedRun:
    """Put the same queries to every method, over the bags of the set `features`."""
    check_seed(settings.seed)
    snapshot = store.catalog.snapshot()
    cases = _labelled_cases(store, snapshot, features, settings)
    slides = [case.slide for case in cases]
    protocol = settings.protocol or usual_protocol(slides)
    plan = design(protocol, slides, settings.target, settings.seed)
    names, notes = _usable_methods(snapshot, cases, plan, settings)
    settings = replace(settings, methods=names, protocol=protocol, embedding_set=features.name)
    seen = seen_slides(store, snapshot, features)
    sites = {name: site_of(slide) for name, slide in snapshot.slides.items()}
    bench = Bench([cases[position] for position in plan.bank], sites, settings.other_hospitals)

    makers = {name: maker for name, maker in BASELINES.items() if name in names}
    if VOTES in names:
        searched = _voting_set(open_sets, snapshot, cases)
        makers[VOTES] = partial(anchor_votes, searched)
        notes.append(f"urica votes with the anchors of {searched.embedding_set.name}.")
        seen |= seen_slides(store, snapshot, searched.embedding_set)
    plan = plan.without(seen, slides)
    if settings.quick:
        plan = plan.sampled(_MOST_QUICK_QUERIES, settings.seed)
    queries = [cases[position] for position in plan.queries]
    share = 1.0 if TRAINED.keys().isdisjoint(names) else 0.3
    trials = list(bench.ask(queries, makers, portion(on_progress, 0, share)))
    if share < 1:
        notes += [_QUICK_NOTE] if settings.quick else []
        trials += _trained_trials(cases, plan, bench, settings, portion(on_progress, share, 1))
    if not trials:
        raise SlideScoutError(
            "No query has another patient's slide to find. Add labelled slides, or search every "
            "site and hospital."
        )
    trials.sort(key=lambda trial: (names.index(trial.method), trial.query.slide_id))
    asked = len(trials) // len(names)
    hospitals = ", other hospitals" if settings.other_hospitals else ""
    return UnsavedRun(
        f"{asked:,} queries, {protocol}{hospitals}, {features.name}",
        asdict(settings),
        trials,
        [plan.note, *method_notes(names), *notes, *bench.notes(queries), *patient_notes(slides)],
        snapshot.slides,
    )


def _labelled_cases(
    store: Store, snapshot: Snapshot, features: EmbeddingSet, settings: SlideSettings
) -> list[Case]:
    """The slides with a label. Where every site is searched, no method is told any site."""

    def read(key: str) -> tuple[Array, Array | None]:
        return store.vectors.bag(key), store.vectors.boxes(key)

    cases, spelt = [], spellings(stated(s, settings.target) for s in snapshot.slides.values())
    for slide_id, member in snapshot.members[features.name].items():
        slide = snapshot.slides[slide_id]
        if label := spelt.get(label_key(slide, settings.target)):
            slide = replace(slide, site=site_of(slide) if settings.same_site else None)
            cases.append(Case(slide, label, partial(read, member.key), settings.seed))
    if len({case.label for case in cases}) < 2 or len({c.slide.patient_key for c in cases}) < 2:
        raise SlideScoutError(
            f"Evaluating slide search needs 2 or more patients and labels in the column "
            f"{settings.target!r}.",
            Remedy.ADD_LABELS,
        )
    if settings.other_hospitals and not any(case.slide.hospital for case in cases):
        raise SlideScoutError(
            "No slide has a hospital, so none can be left out. It takes a hospital column.",
            Remedy.ADD_LABELS,
        )
    return cases


def _usable_methods(
    snapshot: Snapshot, cases: Sequence[Case], plan: Design, settings: SlideSettings
) -> tuple[list[str], list[str]]:
    """The methods to run, and a note on each left out. One that was asked for is never dropped."""
    obstacles = {}
    if not _anchor_sets(snapshot, cases):
        obstacles[VOTES] = "Voting needs every slide's anchors. Index the slide files to get them."
    try:
        for one in plan.rounds:
            _training_split(cases, plan, one.training, settings)
    except SlideScoutError:
        # Not the error's own words, which list labels: a note outlasts the slides that had them.
        obstacles |= dict.fromkeys(TRAINED, _TOO_FEW_TO_TRAIN)
    for name in settings.methods:
        if name not in SLIDE_METHODS:
            raise SlideScoutError(
                f"There is no slide method {name!r}. Choose from {', '.join(SLIDE_METHODS)}."
            )
        if name in obstacles:
            raise SlideScoutError(f"{name} cannot be evaluated. {obstacles[name]}")
    if settings.methods:
        return list(dict.fromkeys(settings.methods)), []
    notes = [
        f"Left out: {', '.join(name for name in obstacles if obstacles[name] == cause)}. {cause}"
        for cause in dict.fromkeys(obstacles.values())
    ]
    return [name for name in SLIDE_METHODS if name not in obstacles], notes


def _anchor_sets(snapshot: Snapshot, cases: Sequence[Case]) -> list[EmbeddingSet]:
    return [
        known
        for known in sets_for(snapshot, "similar")
        if kind_of(known).from_pixels
        and all(case.slide.slide_id in snapshot.members[known.name] for case in cases)
    ]


def _voting_set(open_sets: OpenSets, snapshot: Snapshot, cases: Sequence[Case]) -> OpenSet:
    """URICA's own anchors if all the slides have them, or else the default set's."""
    default = open_sets.similar().embedding_set
    best = max(_anchor_sets(snapshot, cases), key=lambda s: (kind_of(s).paper_graph, s == default))
    return open_sets.similar(best.name)


def _training_split(
    cases: Sequence[Case], plan: Design, training: Array, settings: SlideSettings
) -> Split:
    slides = [plan.for_training(cases[position].slide) for position in training]
    split = split_slides(slides, settings.target, settings.seed)
    return with_one_fold(split, slides, settings.seed) if settings.quick else split


def _trained_trials(
    cases: Sequence[Case], plan: Design, bench: Bench, settings: SlideSettings, report: OnProgress
) -> Iterator[Trial]:
    for number, one in enumerate(plan.rounds):
        stage = step_of(report, number, len(plan.rounds))
        split = _training_split(cases, plan, one.training, settings)
        training = [cases[position] for position in one.training]
        model = _train(training, split, settings.seed, portion(stage, 0, 0.8))
        queries = [cases[position] for position in one.queries]
        yield from bench.ask(
            queries, trained_makers(model, settings.methods), portion(stage, 0.8, 1)
        )


def _train(training: Sequence[Case], split: Split, seed: int, report: OnProgress) -> SlideModel:
    fetch_torch()
    from engine.learning.training import train_model

    by_id = {case.slide.slide_id: case for case in training}
    bags = LazyBags(lambda slide_id: by_id[slide_id].read()[0], list(by_id))
    slides = [case.slide for case in training]
    return train_model(slides, bags, split, seed=seed, on_progress=report)[0]
