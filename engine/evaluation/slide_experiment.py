"""Both papers' slide experiment: do a slide's nearest cases share its label?

Models are trained afresh and kept in memory, so the archive's own model and bank never change.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from engine.arrays import Array
from engine.cases.bags import LazyBags
from engine.cases.leakage import leakage_notes
from engine.cases.model import SlideModel
from engine.cases.splits import Split, split_slides
from engine.errors import SlideScoutError
from engine.evaluation.figures import summarise
from engine.evaluation.metrics import HITS, slide_scores
from engine.evaluation.slide_baselines.cohort import Case
from engine.evaluation.slide_methods import (
    BASELINES,
    SLIDE_METHODS,
    TRAINED,
    VOTES,
    RankerMaker,
    anchor_votes,
    method_notes,
    trained_makers,
)
from engine.evaluation.slide_protocols import Design, design, usual_protocol
from engine.evaluation.trials import Measurement, Place, Trial, patient_notes, site_of
from engine.limits import check_seed
from engine.progress import OnProgress, Progress, portion, step_of
from engine.records import REGION_METHODS, EmbeddingSet
from engine.regions.library import Libraries, RegionLibrary
from engine.store.catalog import Snapshot
from engine.store.folder import Store
from engine.wording import folded

_MOST_QUICK_QUERIES = 500
_QUICK_NOTE = "This was a quick run: auto had one attention network, not its usual ensemble."


@dataclass(frozen=True)
class SlideSettings:
    """By default, every method that the archive allows, on its own split if it has one.

    A `quick` run samples the queries of a large archive, and trains one attention network for each
    model, in place of the usual ensemble.
    """

    methods: Sequence[str] = ()
    protocol: str | None = None
    same_site: bool = True
    other_hospitals: bool = False
    target: str = "label"
    embedding_set: str | None = None
    seed: int = 0
    quick: bool = False


def measure_slides(
    store: Store,
    libraries: Libraries,
    features: EmbeddingSet,
    settings: SlideSettings,
    on_progress: OnProgress,
) -> Measurement:
    """Put the same queries to every method, over the bags of the set `features`."""
    check_seed(settings.seed)
    snapshot = store.catalog.snapshot()
    cases = _labelled_cases(store, snapshot, features, settings)
    slides = [case.slide for case in cases]
    protocol = settings.protocol or usual_protocol(slides)
    plan = design(protocol, slides, settings.target, settings.seed)
    if settings.quick:
        plan = plan.sampled(_MOST_QUICK_QUERIES, settings.seed)
    names, notes = _usable_methods(snapshot, cases, plan, settings)
    notes += leakage_notes(features)
    sites = {name: site_of(slide) for name, slide in snapshot.slides.items()}
    bench = _Bench([cases[position] for position in plan.bank], sites, settings)

    makers = {name: maker for name, maker in BASELINES.items() if name in names}
    if VOTES in names:
        library = _anchor_library(libraries, snapshot, cases)
        makers[VOTES] = partial(anchor_votes, library)
        notes.append(f"urica votes with the anchors of {library.embedding_set.name}.")
    queries = [cases[position] for position in plan.queries]
    share = 1.0 if TRAINED.keys().isdisjoint(names) else 0.3
    trials = list(bench.ask(queries, makers, portion(on_progress, 0, share)))
    if share < 1:
        notes += [_QUICK_NOTE] if settings.quick else []
        trials += _trained_trials(cases, plan, bench, names, portion(on_progress, share, 1))
    if not trials:
        raise SlideScoutError(
            "No query has another patient's slide to find. Add labelled slides, or search every "
            "site and hospital."
        )
    trials.sort(key=lambda trial: (names.index(trial.method), trial.query.slide_id))
    asked = len(trials) // len(names)
    resolved = replace(settings, methods=names, protocol=protocol, embedding_set=features.name)
    hospitals = ", other hospitals" if settings.other_hospitals else ""
    return Measurement(
        f"{asked:,} queries, {protocol}{hospitals}, {features.name}",
        asdict(resolved),
        trials,
        summarise(trials, settings.seed),
        [plan.note, *method_notes(names), *notes, *bench.notes(queries), *patient_notes(slides)],
    )


class _Bench:
    """The bank, a site at a time unless every site is searched, and who may answer whom."""

    def __init__(
        self, bank: Sequence[Case], sites: Mapping[str, str], settings: SlideSettings
    ) -> None:
        self.settings, self._sites = settings, sites
        self._banks = self._by_site(bank)
        self._origins = {
            site: np.array(
                [(case.slide.patient_key, folded(case.slide.hospital)) for case in own]
            ).T
            for site, own in self._banks.items()
        }

    def ask(
        self, queries: Sequence[Case], makers: Mapping[str, RankerMaker], on_progress: OnProgress
    ) -> Iterator[Trial]:
        """A trial for each method and each query that some slide may answer."""
        answerable, done = [query for query in queries if self._allowed(query).any()], 0
        for site, own in self._by_site(answerable).items():
            bank = self._banks[site]
            for name, make in makers.items():
                rank = make(bank)
                for query in own:
                    on_progress(Progress(done / len(answerable) / len(makers), f"Ranking: {name}"))
                    rows = rank(query, self._allowed(query), HITS)
                    yield self._trial(name, query, [bank[row] for row in rows])
                    done += 1

    def notes(self, queries: Sequence[Case]) -> Iterator[str]:
        """What makes the figures easier or harder than they look."""
        if lost := sum(not self._allowed(query).any() for query in queries):
            yield f"{lost:,} queries had no slide that they might find, and are left out."
        plain = [own for own in self._banks.values() if len({case.label for case in own}) == 1]
        if plain:
            names = ", ".join(self._sites[own[0].slide.slide_id] for own in plain)
            yield f"The bank has one label only for {names}, so every method finds that label."
        if self.settings.other_hospitals and not all(query.slide.hospital for query in queries):
            yield "Some slides have no hospital. They count as one hospital."

    def _allowed(self, query: Case) -> Array:
        patients, hospitals = self._origins.get(self._site(query), np.empty((2, 0), str))
        allowed = patients != query.slide.patient_key
        if self.settings.other_hospitals:
            allowed &= hospitals != folded(query.slide.hospital)
        return np.asarray(allowed)

    def _trial(self, method: str, query: Case, found: Sequence[Case]) -> Trial:
        asked, *hits = (Place(case.slide.slide_id, case.label) for case in (query, *found))
        scores = slide_scores(query.label, [hit.label for hit in hits])
        site = self._sites[asked.slide_id]
        return Trial(method, asked, query.slide.patient_key, site, scores, tuple(hits))

    def _site(self, case: Case) -> str:
        return folded(case.slide.site)

    def _by_site(self, cases: Sequence[Case]) -> dict[str, list[Case]]:
        grouped = defaultdict(list)
        for case in cases:
            grouped[self._site(case)].append(case)
        return dict(grouped)


def _labelled_cases(
    store: Store, snapshot: Snapshot, features: EmbeddingSet, settings: SlideSettings
) -> list[Case]:
    """The slides with a label. Where every site is searched, no method is told any site."""

    def read(key: str) -> tuple[Array, Array | None]:
        boxes = (
            store.vectors.read(key, "bag_boxes") if store.vectors.has(key, "bag_boxes") else None
        )
        return store.vectors.read(key, "bag"), boxes

    cases = []
    for slide_id, member in snapshot.members[features.name].items():
        slide = snapshot.slides[slide_id]
        if label := slide.value(settings.target):
            slide = replace(slide, site=site_of(slide) if settings.same_site else None)
            cases.append(Case(slide, label, partial(read, member.key), settings.seed))
    if len({case.label for case in cases}) < 2 or len({c.slide.patient_key for c in cases}) < 2:
        raise SlideScoutError(
            f"Evaluating slide search needs 2 or more patients and labels in the column "
            f"{settings.target!r}. Add them with `slidescout label TABLE`."
        )
    if settings.other_hospitals and not any(case.slide.hospital for case in cases):
        raise SlideScoutError(
            "No slide has a hospital, so none can be left out. Add a hospital column with "
            "`slidescout label TABLE`."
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
            _training_split(cases, plan, one.teachers, settings)
    except SlideScoutError as error:
        obstacles |= dict.fromkeys(TRAINED, f"With the queries' patients held out: {error}")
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
        for known in snapshot.sets.values()
        if known.method in REGION_METHODS
        and all(case.slide.slide_id in snapshot.members[known.name] for case in cases)
    ]


def _anchor_library(
    libraries: Libraries, snapshot: Snapshot, cases: Sequence[Case]
) -> RegionLibrary:
    """URICA's own anchors if all the slides have them, or else the default set's."""
    default = libraries.get().embedding_set
    best = max(_anchor_sets(snapshot, cases), key=lambda s: (s.method == "urica", s == default))
    return libraries.get(best.name)


def _training_split(
    cases: Sequence[Case], plan: Design, teachers: Array, settings: SlideSettings
) -> Split:
    slides = [plan.as_teacher(cases[position].slide) for position in teachers]
    split = split_slides(slides, settings.target, settings.seed)
    return replace(split, folds=split.folds[:1]) if settings.quick else split


def _trained_trials(
    cases: Sequence[Case], plan: Design, bench: _Bench, names: Sequence[str], report: OnProgress
) -> Iterator[Trial]:
    for number, one in enumerate(plan.rounds):
        stage = step_of(report, number, len(plan.rounds))
        split = _training_split(cases, plan, one.teachers, bench.settings)
        teachers = [cases[position] for position in one.teachers]
        model = _train(teachers, split, bench.settings.seed, portion(stage, 0, 0.8))
        queries = [cases[position] for position in one.queries]
        yield from bench.ask(queries, trained_makers(model, names), portion(stage, 0.8, 1))


def _train(teachers: Sequence[Case], split: Split, seed: int, report: OnProgress) -> SlideModel:
    from engine.cases.training import train_model  # Imports torch.

    by_id = {case.slide.slide_id: case for case in teachers}
    bags = LazyBags(lambda slide_id: by_id[slide_id].read()[0], list(by_id))
    slides = [case.slide for case in teachers]
    return train_model(slides, bags, split, seed=seed, on_progress=report)[0]
