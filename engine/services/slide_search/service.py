"""Slide search: which cases resemble this slide, and what is its label?"""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from engine.cases.bags import LazyBags
from engine.cases.labels import Prediction
from engine.cases.leakage import leakage_notes
from engine.cases.packing import pack
from engine.cases.ranking import Filter
from engine.cases.results import CaseResult, ModelSummary
from engine.cases.splits import split_slides
from engine.exchange.headers import column_name
from engine.exchange.tables import read_label_table
from engine.folders import as_paths
from engine.ingest.features import import_feature_files, imported_set
from engine.progress import OnProgress, ignore_progress, portion
from engine.records import EmbeddingSet, IndexReport, SlideLabels
from engine.services.slide_search.answers import Question, answer, check_answerable
from engine.services.slide_search.banks import (
    DEFAULT_TARGET,
    Banks,
    choose_slide_set,
    slide_sets,
    summarise_model,
)
from engine.services.slide_search.entries import BankEntries
from engine.services.slide_search.finetuning import FineTuned, finetune_encoder
from engine.services.slide_search.patch_sets import SELECTOR_ENCODER, PatchSets, Selection
from engine.services.slide_search.patches import SlidePatches
from engine.services.slide_search.queries import CaseQueries, Request
from engine.store.bank import StoredModel, model_version
from engine.store.catalog import DEFAULT_SLIDE_SET
from engine.store.folder import Store


class Cases:
    """Slide search over an archive. `bank` manages its entries; `patches` looks inside slides."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._banks = Banks(store)
        self._patch_sets = PatchSets(store)
        self._queries = CaseQueries(store, self._banks, self._patch_sets)
        self.bank = BankEntries(store, self._banks)
        self.patches = SlidePatches(store, self._banks)

    def embedding_sets(self) -> list[EmbeddingSet]:
        """The sets that slide search can use, the default first."""
        return slide_sets(self._store.catalog.snapshot())

    def import_features(
        self,
        paths: str | Path | Sequence[str | Path],
        *,
        encoder: str,
        labels: str | Path | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Add slides as feature files of the named encoder, and make their set the default."""
        target = imported_set(encoder)
        table = read_label_table(Path(labels)) if labels else None
        reading = portion(on_progress, 0, 0.8)
        report = import_feature_files(
            self._store, as_paths(paths), target, table=table, on_progress=reading
        )
        if all(result.status == "failed" for result in report.files):
            return report
        notes = report.notes
        if self.embedding_sets()[0].name != target.name:
            notes = (*notes, f"Slide search now uses the set {target.name!r}.")
        self._store.catalog.set_setting(DEFAULT_SLIDE_SET, target.name)
        self._banks.get(target.name, portion(on_progress, 0.8, 1))
        return IndexReport(report.files, notes)

    def embed_patches(
        self,
        encoder: str,
        *,
        weights: Path | None = None,
        selection: Selection = "auto",
        selector_encoder: str | None = None,
        target: str = DEFAULT_TARGET,
        seed: int = 0,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Encode every slide's patches with that encoder, as a set that becomes the default."""
        return self._patch_sets.build(
            encoder,
            weights,
            selection,
            selector_encoder or SELECTOR_ENCODER,
            column_name(target),
            seed,
            on_progress,
        )

    def finetune(
        self,
        encoder: str,
        name: str,
        *,
        weights: Path | None = None,
        target: str = DEFAULT_TARGET,
        seed: int = 0,
        on_progress: OnProgress = ignore_progress,
    ) -> FineTuned:
        """Fine-tune an encoder on the archive's labels. The archive then knows it by `name`."""
        target = column_name(target)
        return finetune_encoder(self._store, encoder, weights, name, target, seed, on_progress)

    def train(
        self,
        *,
        target: str = DEFAULT_TARGET,
        seed: int = 0,
        embedding_set: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> ModelSummary:
        """Train on the confirmed labels. The old model serves until the whole bank is refreshed."""
        snapshot = self._store.catalog.snapshot()
        features = choose_slide_set(snapshot, embedding_set)
        name = features.name
        members = list(snapshot.members[name].values())
        slides = [snapshot.slides[member.slide_id] for member in members]
        split = split_slides(slides, column_name(target), seed)
        split = replace(split, notes=(*split.notes, *leakage_notes(features)))

        from engine.cases.training import train_model  # Imports torch.

        bags = LazyBags(self._banks.bag, [member.key for member in members])
        parts = {slides[position].slide_id: "val" for position in split.validation}
        parts |= {slides[position].slide_id: "train" for position in split.train}
        with self._store.writing():  # Or removing a slide meanwhile would delete its bag.
            training = portion(on_progress, 0, 0.9)
            model, report = train_model(slides, bags, split, seed=seed, on_progress=training)
            rows = self._banks.describe(model, members, portion(on_progress, 0.9, 1))
        stored = StoredModel(pack(model), report.to_json(), parts, datetime.now(UTC))
        self._banks.tables.replace_model(name, stored, members, rows)
        return summarise_model(name, stored)

    def model(self, embedding_set: str | None = None) -> ModelSummary | None:
        """The serving model's training run, or None if there is none."""
        if embedding_set is None and not self.embedding_sets():
            return None
        return self._banks.get(embedding_set).summary

    def similar(
        self,
        slide: str | Path,
        *,
        k: int = 5,
        filter: Filter = "auto",
        same_site: bool = False,
        site: str | None = None,
        patient: str | None = None,
        label: str | None = None,
        include_own_patient: bool = False,
        remember: bool = True,
        mpp: float | None = None,
        embedding_set: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> CaseResult:
        """Find cases like a slide, given by id, slide file or feature file, and predict its label.

        A new file joins the archive if `remember` is set. `site` and `patient` describe the query;
        `site` also limits the search. `label` is its true label, for the `ci` filter alone.
        """
        started = time.perf_counter()
        site, patient = site or None, patient or None
        question = Question(k, filter, same_site, site, patient, label, include_own_patient)
        labels, check = SlideLabels(patient, site), partial(check_answerable, str(slide), question)
        request = Request(embedding_set, remember, labels, mpp, on_progress, check)
        return answer(str(slide), self._queries.resolve(slide, request), question, started)

    def predictions(self, embedding_set: str | None = None) -> dict[str, Prediction]:
        """Each slide's prediction, by id: of the named set, or the first trained one with it."""
        snapshot = self._store.catalog.snapshot()
        names = [embedding_set] if embedding_set else [s.name for s in slide_sets(snapshot)]
        found: dict[str, Prediction] = {}
        for name in reversed(names):
            if embedding_set or model_version(snapshot, name):
                bank = self._banks.get(name).bank
                found |= {s: p for s, row in bank.rows.items() if (p := bank.prediction(row))}
        return found
