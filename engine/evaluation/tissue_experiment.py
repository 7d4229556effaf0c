"""Similar tissue: how many of a query's hits in other patients have its class?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np

from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.evaluation.readable import readable_slides
from engine.evaluation.region_experiment import resolved
from engine.evaluation.tissue_baselines import PlainEmbedding, tissue_fields
from engine.evaluation.tissue_scores import chance_scores, list_scores
from engine.evaluation.tissue_search import Asking, can_be_steered
from engine.evaluation.tissue_truth import DrawnTruth, SlideLabelTruth, Truth
from engine.evaluation.trials import UnsavedRun, patient_notes, site_of
from engine.exchange.headers import column_name
from engine.limits import check_range
from engine.naming import folded
from engine.pictures import Pictures
from engine.progress import OnProgress, Progress, portion
from engine.records.experiments import (
    BY_LABEL,
    CHANCE,
    LOOKS,
    MARKED,
    PLAIN,
    TISSUE_METHODS,
    TISSUE_SIDES,
    UNMARKED,
    WHOLE,
    RegionSettings,
    TissueSettings,
)
from engine.records.regions import Hit, RegionOptions, SlideRegion
from engine.records.runs import TISSUE_HITS, WEAK_RIGHT, Place, Trial
from engine.records.slides import SlideRecord
from engine.regions.stored import StoredQuery, stored_query
from engine.sets.opened import OpenSet, OpenSets
from engine.sets.scales import guessed_scale_notes, working_mpp
from engine.sets.teachers import seen_slides
from engine.slides.query import Query, prepare_query

_USUAL_MICRONS = 448
_MOST_EMBEDDED = 3000


def measure_tissue(
    open_sets: OpenSets, settings: TissueSettings, on_progress: OnProgress
) -> UnsavedRun:
    """Put the same queries to every method, or to every set."""
    opened = [open_sets.similar(name) for name in settings.embedding_sets] or [open_sets.similar()]
    sets = {one.embedding_set.name: one for one in opened}
    for one in opened:
        check_weights(one.embedding_set)
    searched = opened[0]
    encoded = next((one for one in opened if one.kind.from_pixels), None)
    readable, notes = readable_slides(encoded) if encoded else (list(searched.slides), [])
    settings = _resolved(settings, sets, readable)
    held = list({slide.slide_id: slide for one in opened for slide in one.slides}.values())
    truth: Truth = (
        DrawnTruth(held, Path(settings.annotations).expanduser(), searched.store.folder)
        if settings.annotations
        else SlideLabelTruth(held, settings.target)
    )
    shared = {s.slide_id for s in readable if all(s.slide_id in one.positions for one in opened)}
    for one in opened:
        shared -= seen_slides(one.store, one.snapshot, one.embedding_set)
    slides = [slide for slide in truth.slides if slide.slide_id in shared]
    bench = _Bench(sets, truth, slides, settings)
    places = list(islice(bench.queries(), settings.count))
    if not places:
        sized = (
            f" Queries must also fit {settings.side:g} µm of one class." if settings.side else ""
        )
        raise SlideScoutError(
            "No query has both its own class and another among the other patients. "
            f"Label more patients' slides.{sized}"
        )
    embedding = 0.3 if PLAIN in settings.methods else 0
    if embedding:
        notes += bench.embed_fields(portion(on_progress, 0, embedding))
    trials, asking = list[Trial](), portion(on_progress, embedding, 1)
    for number, place in enumerate(places):
        asking(Progress(number / len(places), f"Query {number + 1} of {len(places)}"))
        trials += bench.trials(place)
    if not trials:
        raise SlideScoutError("Every query was blank. Check the slides' tissue masks.")
    asked = len(trials) // len(settings.methods)
    if blank := len(places) - asked:
        notes.append(f"{blank:,} queries came out blank, and count in no method's figures.")
    if any(one.positions.keys() != searched.positions.keys() for one in opened):
        notes.append("The sets hold different slides. Queries come from those that all have.")
    kind = f"regions of {settings.side:g} µm" if settings.side else "whole images"
    about = "annotations" if settings.annotations else settings.target
    compared = f"{len(sets)} sets compared" if len(sets) > 1 else searched.embedding_set.name
    # Only trials may name a patient.
    stored = asdict(settings) | {"patients": len(settings.patients) or None}
    if settings.annotations:
        stored["target"] = None
    return UnsavedRun(
        f"{asked:,} {kind} by {about}, {compared}",
        stored,
        trials,
        [
            *_truth_notes(truth, len(held) - len(truth.slides)),
            *notes,
            *patient_notes(slides),
            *guessed_scale_notes(slides),
        ],
        searched.snapshot.slides,
    )


class _Bench:
    """One run's queries, and each method's trial of one."""

    def __init__(
        self,
        sets: dict[str, OpenSet],
        truth: Truth,
        slides: Sequence[SlideRecord],
        settings: TissueSettings,
    ) -> None:
        self._sets, self._truth, self._slides, self._settings = sets, truth, slides, settings
        self._searched = searched = next(iter(sets.values()))
        self._slide = searched.snapshot.slide
        fields = tissue_fields(searched.store, slides, settings.side)
        self._order = np.random.default_rng(settings.seed).permutation(len(fields))
        self._every_field = fields
        self._fields = [fields[row] for row in np.sort(self._order[:_MOST_EMBEDDED])]
        self._classes = np.array([truth.class_of(field) for field in self._fields], object)
        self._patients = np.array([self._slide(f.slide_id).patient_key for f in self._fields], str)
        self._patients_with: dict[str | None, set[str]] = defaultdict(set)
        for slide in truth.slides:
            for name in truth.classes_on(slide):
                self._patients_with[name].add(slide.patient_key)

    def queries(self) -> Iterator[SlideRegion]:
        """In a seeded order, the places for which both a right and a wrong hit exist."""
        settings, wanted = self._settings, set(map(folded, self._settings.patients))
        asked = {
            slide.slide_id: slide
            for slide in self._slides
            if not wanted or folded(slide.patient_or_id) in wanted
        }
        if wanted and not asked:
            raise SlideScoutError("None of those patients has a labelled slide. Check their names.")
        places: Iterator[SlideRegion] = (self._every_field[row] for row in self._order)
        if isinstance(self._truth, DrawnTruth) and settings.side:
            places = self._truth.squares(list(asked.values()), settings.side, settings.seed)
        for place in places:
            if slide := asked.get(place.slide_id):
                own = {slide.patient_key}
                elsewhere = [name for name, had in self._patients_with.items() if not had <= own]
                judged = len(elsewhere) > 1 and self._truth.class_of(place) in elsewhere
                if judged and (self._patients != slide.patient_key).any():
                    yield place

    def embed_fields(self, on_progress: OnProgress) -> list[str]:
        """Make the plain baseline ready, with a note if it sees only some of the tissue."""
        self._plain = PlainEmbedding(self._searched, self._fields, on_progress)
        some, every = len(self._fields), len(self._every_field)
        note = f"{PLAIN} searches only a random {some:,} of the {every:,} regions."
        return [note] if some < every else []

    def trials(self, place: SlideRegion) -> list[Trial]:
        """One for each method, or none if the query is blank."""
        slide, truth = self._slide(place.slide_id), self._truth
        queries = {name: q for name, one in self._sets.items() if (q := _query_for(one, place))}
        if len(queries) < len(self._sets):
            return []
        asked = Place(slide.slide_id, truth.class_of(place), place.region)
        share = float(np.mean(self._classes[self._patients != slide.patient_key] == asked.label))
        guess = Trial(CHANCE, asked, slide.patient_key, site_of(slide), chance_scores(share))
        trials = {CHANCE: guess}
        for method, hits in self._answers(place, queries):
            found = tuple(Place(h.slide_id, truth.class_of(h.place), h.region) for h in hits)
            right = [one.label == asked.label for one in found]
            scores = list_scores(right)
            if any(right) and method != PLAIN and can_be_steered(self._set_of(method)):
                scores[WEAK_RIGHT] = float(np.mean([hit.weak for hit in hits], where=right))
            trials[method] = replace(guess, method=method, scores=scores, hits=found)
        return [trials[method] for method in self._settings.methods]

    def _set_of(self, method: str) -> OpenSet:
        return self._sets.get(method, self._searched)

    def _answers(
        self, place: SlideRegion, queries: dict[str, Query | StoredQuery]
    ) -> Iterator[tuple[str, list[Hit]]]:
        slide, methods = self._slide(place.slide_id), self._settings.methods
        options = RegionOptions(TISSUE_HITS, only=self._truth.only.without(slide))
        if PLAIN in methods:
            yield PLAIN, self._plain.nearest(place, self._patients != slide.patient_key, options.k)
        if len(self._sets) > 1:
            for name, searched in self._sets.items():
                yield name, Asking(searched, queries[name], place, options).first
            return
        (query,) = queries.values()
        asking, class_of = Asking(self._searched, query, place, options), self._truth.class_of
        yield LOOKS, asking.first
        if BY_LABEL in methods:
            yield BY_LABEL, asking.by_label(self._settings.target)
        if UNMARKED in methods:
            yield UNMARKED, asking.next_unmarked()
        if MARKED in methods:
            wanted = class_of(place)
            yield MARKED, asking.next_marked(lambda hit: class_of(hit.place) == wanted)


def _query_for(searched: OpenSet, place: SlideRegion) -> Query | StoredQuery | None:
    """A place as that set is asked about it, or None if it is blank."""
    image = Pictures(searched.store).cut(place) if searched.kind.from_pixels else None
    mpp = searched.snapshot.slide(place.slide_id).mpp
    try:
        if image is None:
            return stored_query(searched, place)
        return prepare_query(image, "The query", mpp and mpp * place.region.width / image.shape[1])
    except SlideScoutError:
        return None


def _resolved(
    settings: TissueSettings, sets: dict[str, OpenSet], slides: Sequence[SlideRecord]
) -> TissueSettings:
    """Checked settings with the methods and sets named, and no `side` for whole images."""
    kind = resolved(RegionSettings(count=settings.count, seed=settings.seed), slides).queries
    side = settings.side
    if side is not None:
        check_range("side of a query in µm", side, *TISSUE_SIDES)
    elif settings.annotations or kind != WHOLE:
        shorter = np.median([min(s.width, s.height) * working_mpp(s) for s in slides])
        side = min(_USUAL_MICRONS, round(shorter / 2))
    if len(sets) > 1:
        usual, offered, why = [CHANCE, *sets], [CHANCE, PLAIN, LOOKS], "when sets are compared"
    elif not all(map(can_be_steered, sets.values())):
        usual = offered = [CHANCE, PLAIN, LOOKS]
        why = "for a set that cannot be steered"
    elif settings.annotations:
        usual = offered = [method for method in TISSUE_METHODS if method != BY_LABEL]
        why = "for annotations"
    else:
        usual = offered = list(TISSUE_METHODS)
        why = "for similar tissue"
    for method in settings.methods:
        if method not in offered:
            raise SlideScoutError(
                f"There is no method {method!r} {why}. Choose from {', '.join(offered)}."
            )
    methods = [method for method in offered if method in settings.methods] or usual
    if len(sets) > 1:
        methods = [*(method for method in methods if method in (CHANCE, PLAIN)), *sets]
    target = column_name(settings.target)
    return replace(settings, target=target, methods=methods, embedding_sets=list(sets), side=side)


def _truth_notes(truth: Truth, unknown: int) -> list[str]:
    notes = ["Hits come from other patients. A query is asked only if one of them has its class."]
    if not isinstance(truth, DrawnTruth):
        notes.append("A hit is right if its slide has the query's label, whatever the hit shows.")
        return notes + [f"{unknown:,} slides have no label, and were not searched."] * bool(unknown)
    notes.append(
        "A hit is right if the query's class covers more of it than any other, and wrong if less "
        "than half of its tissue is annotated."
    )
    if unknown:
        notes.append(f"{unknown:,} slides have no annotations. Patients with none were left out.")
    if truth.strays:
        notes.append(
            f"{truth.strays:,} annotation files were left out, as their names fit no slide of this "
            "set, or several. Name each after its slide's id."
        )
    return notes
