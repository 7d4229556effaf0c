"""`Archive.concepts`: teach a tissue type, then find and measure it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Pixels
from engine.concepts.examples import checked_name
from engine.concepts.finding import best_regions, unsure_regions
from engine.concepts.learning import Learner
from engine.concepts.maps import delete_maps
from engine.concepts.measuring import Measurer, measure_due, slides_due
from engine.concepts.model import HIGHEST_THRESHOLD, LOWEST_THRESHOLD
from engine.concepts.results import Names, Results
from engine.concepts.sharing import packed, unpacked
from engine.concepts.teaching import existing, teach_classes, teach_marks
from engine.concepts.versions import version_of
from engine.concepts.windows import Window
from engine.errors import SlideScoutError
from engine.exchange.headers import column_name
from engine.exports.links import linked
from engine.folders import Paths
from engine.limits import check_hit_count, check_range
from engine.naming import several
from engine.notes import Note, Remedy
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records.concepts import (
    COLOURS,
    Accuracy,
    Concept,
    Example,
    Measurement,
    MeasureReport,
    Taught,
    Verdict,
    colour_at,
)
from engine.records.lists import HitList
from engine.records.regions import Hit, RegionOptions, SearchResult
from engine.records.slides import Failure
from engine.regions.filters import filter_notes
from engine.regions.search import QuerySource, Regions
from engine.sets.opened import OpenSets
from engine.sets.scales import guessed_scale_notes
from engine.store.concepts import Change, ConceptRow, ConceptTables
from engine.store.folder import Store
from engine.store.measurements import MeasurementTable
from engine.wording import some_of

_MOST_TOGETHER = 64


class Concepts:
    """A concept is its examples. It is learnt from them again under any encoder, when needed."""

    def __init__(self, store: Store, open_sets: OpenSets, regions: Regions) -> None:
        self._store, self._regions = store, regions
        self._tables, self._measured = ConceptTables(store), MeasurementTable(store.database)
        self._learner = Learner(open_sets, self._tables)
        self.results = Results(store, self._learner, self._measured)

    def all(self) -> list[Concept]:
        """Every concept, by name."""
        return list(map(self._described, self._tables.all()))

    def get(self, name: str) -> Concept:
        """One concept."""
        return self._described(self._tables.named(name))

    def new_name(self, name: str) -> str:
        """The name as it would be kept. One that is in use, or is no name, is refused."""
        self._require_free(name := checked_name(name))
        return name

    def teach(
        self,
        name: str,
        like: Sequence[QuerySource] = (),
        unlike: Sequence[QuerySource] = (),
        *,
        mpp: float | None = None,
        new: bool = False,
    ) -> Concept:
        """Make a concept, or add examples to it. They take the forms that `Archive.search`'s do.

        `mpp` is the scale of any pictures. If the concept must be `new`, a name in use is refused.
        """
        if new:
            self._require_free(name)
        marks: list[tuple[QuerySource, Verdict]] = [(one, "like") for one in several(like)]
        marks += [(one, "unlike") for one in several(unlike)]
        teach_marks(self._learner, self._regions, name, marks, mpp)
        return self.get(name)

    def teach_annotations(
        self, paths: Paths, *, on_progress: OnProgress = ignore_progress
    ) -> Taught:
        """Make a concept of each class in files that are named after their slides."""
        names, failures, notes = teach_classes(self._learner, paths, on_progress)
        return Taught(tuple(map(self.get, sorted(names))), tuple(failures), tuple(notes))

    def picture(self, example: Example) -> Pixels:
        """What an example shows."""
        if example.place:
            return self._regions.picture(example.place)
        window = Window.decoded(self._tables.picture(example.example_id))
        rows, columns = np.nonzero(window.held)
        pixels = np.where(window.held[..., None], window.pixels, np.uint8(240))
        return pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]

    def forget(self, name: str, example_ids: Sequence[str]) -> Concept:
        """Take examples out of a concept."""
        given = {one.example_id for one in self.get(name).examples if one.source != "archive"}
        if unknown := [one for one in several(example_ids) if one not in given]:
            raise SlideScoutError(f"The concept {name!r} was given no example {some_of(unknown)}.")
        self._tables.change([Change(name, dropped=several(example_ids))], {})
        return self._described(self._learner.redraw(name))

    def undo(self, name: str) -> Concept:
        """Take back the last change to a concept's examples."""
        if not (concept := self._tables.named(name)).changes:
            raise SlideScoutError(f"The concept {concept.name!r} has no change to undo.")
        self._tables.undo(concept)
        return self._described(self._learner.ready(name))

    def amend(
        self,
        name: str,
        *,
        rename: str | None = None,
        threshold: float | None = None,
        colour: str | None = None,
    ) -> Concept:
        """Give a concept another name, colour, or score from which tissue counts as it."""
        concept = self._tables.named(name)
        if rename is not None:
            self._require_free(rename, concept)
            concept = replace(concept, name=checked_name(rename))
        if threshold is not None:
            check_range("threshold", threshold, LOWEST_THRESHOLD, HIGHEST_THRESHOLD)
            concept = replace(concept, threshold=round(threshold, 3))
        if colour is not None:
            if colour not in COLOURS:
                raise SlideScoutError(f"There is no colour {colour!r}. Give {', '.join(COLOURS)}.")
            concept = replace(concept, colour=[*COLOURS].index(colour))
        self._tables.amend(concept)
        return self.get(concept.name)

    def remove(self, name: str) -> None:
        """Delete a concept, with its examples and measurements."""
        self._tables.remove(concept := self._tables.named(name))
        delete_maps(self._store, concept.concept_id)

    def accuracy(self, name: str, *, on_progress: OnProgress = ignore_progress) -> Accuracy:
        """How it does on patients left out in turn. A new version is learnt first, from pixels."""
        concept = self._learner.learnable(name)
        accuracy = self._learner.accuracy(self._learner.finest_features(), concept, on_progress)
        assert accuracy
        return accuracy

    def known_accuracy(self, name: str) -> Accuracy | None:
        """The same at once, or None if this version has yet to be learnt."""
        concept, features = self._learner.ready(name), self._learner.finest_features()
        return self._learner.accuracy(features, concept, ignore_progress, may_learn=False)

    def least_sure(self, name: str, count: int = 12) -> list[Hit]:
        """Regions whose tick or cross would teach it most, spread over patients."""
        check_hit_count(count)
        concept, features = self._learner.ready(name), self._learner.stored_features()
        return unsure_regions(features, concept, self._learner.model(features, concept), count)

    def find(self, name: str, options: RegionOptions | None = None, **filters: Any) -> SearchResult:
        """Its best regions. `k`, `per_patient` and the filters are as in `Archive.search`."""
        started, concept = time.perf_counter(), self._learner.ready(name)
        features = self._learner.stored_features()
        asked = (options or RegionOptions()).filtered(**filters)
        options = self._regions.checked(features.searched, asked)
        hits = best_regions(features, concept, self._learner.model(features, concept), options)
        notes = (*filter_notes(features.searched, options.only), *self._described(concept).notes)
        seconds = time.perf_counter() - started
        result = SearchResult(
            tuple(hits), seconds, notes, None, features.searched.embedding_set.name
        )
        return linked(self._store, result, HitList(concept.name, (), "concept", asked))

    def measure(self, names: Names, *, on_progress: OnProgress = ignore_progress) -> MeasureReport:
        """Measure concepts together on each slide that is new or out of date, and keep that."""
        concepts = [self._learner.learnable(one.name) for one in self._together(names)]
        measured, failures = measure_due(self._learner, self._measured, concepts, on_progress)
        found = self.results.by_slide([concept.name for concept in concepts])
        return self._report(concepts, found, measured, failures)

    def due(self, names: Names) -> int:
        """How many slides `measure` would read."""
        return len(
            slides_due(self._learner.finest_features(), self._measured, self._together(names))
        )

    def estimate(self, names: Names, *, on_progress: OnProgress = ignore_progress) -> MeasureReport:
        """The same roughly, from stored vectors alone. It is quick, and is not kept."""
        concepts, features = self._together(names), self._learner.stored_features()
        measurer, found = Measurer(self._learner, features, concepts, ignore_progress), []
        for position in range(count := len(features.searched.slides)):
            found += measurer.read(position, ignore_progress).measurements
            on_progress(Progress((position + 1) / count, "Estimating"))
        return self._report(concepts, found, count, ())

    def export(self, name: str) -> bytes:
        """A zip of its examples, from which another archive can `receive` it."""
        return packed(self._learner.finest_features(), self._tables.named(name))

    def receive(self, path: str | Path, name: str | None = None) -> Concept:
        """Add an exported concept, under its own name or another."""
        features = self._learner.finest_features()
        shared = unpacked(features, Path(path).expanduser())
        self._require_free(name := checked_name(name or shared.name))
        if not any(one.verdict == "like" for one in shared.examples):
            raise SlideScoutError(
                f"{path}: its examples are on features alone, of slides that this archive lacks. "
                "Import those slides' features first."
            )
        change = Change(name, [*dict.fromkeys(shared.examples)], (), shared.pictures)
        self._tables.change([change], features.searched.snapshot.slides)
        self._learner.redraw(name)
        concept, notes = self.amend(name, threshold=shared.threshold), []
        if shared.lost:
            notes.append(f"{shared.lost:,} examples are on slides that this archive lacks.")
        if shared.pictures and shared.mpp > 1.5 * features.mpp:
            notes.append(
                f"Its pictures are at {shared.mpp:g} µm/px, coarser than this archive's "
                f"{features.mpp:g}. Add a few examples from these slides."
            )
        return replace(concept, notes=(*concept.notes, *notes))

    def _together(self, names: Names) -> list[ConceptRow]:
        ready = {(one := self._learner.ready(name)).concept_id: one for name in several(names)}
        check_range("number of concepts measured together", len(ready), 1, _MOST_TOGETHER)
        return list(ready.values())

    def _report(
        self,
        concepts: Sequence[ConceptRow],
        found: Sequence[Measurement],
        measured: int,
        failures: Sequence[Failure],
    ) -> MeasureReport:
        searched = self._learner.stored_features().searched
        notes = [note for concept in concepts for note in self._described(concept).notes]
        if unfamiliar := [*dict.fromkeys(one.slide_id for one in found if one.unfamiliar)]:
            notes.append(
                f"Unfamiliar, as no such tissue was taught: {some_of(unfamiliar)}. Any figure of "
                "theirs is a guess. Mark examples or counter-examples there."
            )
        notes += guessed_scale_notes(searched.slides)
        if lacking := sorted(searched.snapshot.slides.keys() - searched.positions.keys()):
            cause = f"The set {searched.embedding_set.name} lacks {some_of(lacking)}: not measured."
            notes.append(Note(cause, Remedy.ADD_TO_SET))
        return MeasureReport(tuple(found), measured, tuple(failures), tuple(notes))

    def _require_free(self, name: str, but: ConceptRow | None = None) -> None:
        if (other := existing(self._learner, name)) and other != but:
            raise SlideScoutError(
                f"There is already a concept called {other.name!r}. Choose another name, or add "
                "examples to that one."
            )

    def _described(self, row: ConceptRow) -> Concept:
        version = version_of(row, self._store.catalog.snapshot().slides)
        concept = Concept(
            row.name,
            column_name(row.name),
            colour_at(row.colour),
            row.threshold,
            version,
            row.examples,
            can_undo=row.changes > 0,
        )
        if concept.drawn and not concept.count("unlike"):
            note = (
                f"{row.name} has no counter-examples, so {concept.drawn} were drawn from the "
                "archive. Give some of your own, to make it surer."
            )
            return replace(concept, notes=(note,))
        return concept
