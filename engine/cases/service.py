"""Slide search: which cases resemble this slide, and what is its label?"""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from engine.cases.answers import answer
from engine.cases.banks import Banks
from engine.cases.entries import BankEntries
from engine.cases.finetuning import FineTuned, finetune_encoder
from engine.cases.patch_sets import SELECTOR_ENCODER, build_patch_set
from engine.cases.patches import SlidePatches
from engine.cases.queries import CaseQueries
from engine.cases.training import train_set
from engine.exchange.headers import column_name
from engine.learning.labels import DEFAULT_TARGET, stated
from engine.progress import OnProgress, ignore_progress
from engine.records.cases import CaseOptions, CaseResult, ModelSummary, Prediction, Selection
from engine.records.slides import IndexReport
from engine.sets.roles import set_for, sets_for
from engine.store.bank import model_version
from engine.store.catalog import outdated_setting
from engine.store.folder import Store


class Cases:
    """Slide search over an archive. `bank` manages its entries; `patches` looks inside slides."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._banks = Banks(store)
        self._queries = CaseQueries(store, self._banks)
        self.bank = BankEntries(store, self._banks)
        self.patches = SlidePatches(store, self._banks)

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
        return build_patch_set(
            self._store,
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
        self, target: str, seed: int, embedding_set: str | None, on_progress: OnProgress
    ) -> ModelSummary:
        """See `Archive.train`."""
        features = set_for(self._store.catalog.snapshot(), "slide", embedding_set)
        target = column_name(target)
        return train_set(self._store, self._banks, features, target, seed, on_progress)

    def model(self, embedding_set: str | None = None) -> ModelSummary | None:
        """The serving model's training run, or None if there is none."""
        if embedding_set is None and not sets_for(self._store.catalog.snapshot(), "slide"):
            return None
        opened = self._banks.get(embedding_set)
        outdated = outdated_setting(opened.embedding_set.name) in opened.snapshot.settings
        return opened.summary and replace(opened.summary, outdated=outdated)

    def similar(
        self, slide: str | Path, options: CaseOptions, on_progress: OnProgress
    ) -> CaseResult:
        """See `Archive.similar`."""
        started = time.perf_counter()
        subject = self._queries.resolve(slide, options, on_progress)
        return answer(str(slide), subject, options, started)

    def predictions(
        self,
        embedding_set: str | None = None,
        *,
        slide_ids: Iterable[str] | None = None,
        quick: bool = False,
    ) -> dict[str, Prediction]:
        """Predictions by slide id: of the named set, or else the first trained one with the slide.

        Working out the doubts takes a moment for each slide, so name the slides that are wanted.
        A `quick` answer does not ask whether a slide with a confirmed label is unusual.
        """
        snapshot = self._store.catalog.snapshot()
        names = [embedding_set] if embedding_set else [s.name for s in sets_for(snapshot, "slide")]
        wanted = list(snapshot.slides if slide_ids is None else slide_ids)
        found: dict[str, Prediction] = {}
        for name in names:
            if embedding_set or model_version(snapshot, name):
                opened = self._banks.get(name)
                bank = opened.bank
                for one in wanted if quick and bank.labels else ():
                    if one in bank.rows and stated(snapshot.slides[one], opened.target):
                        label, confidence = bank.predicted(bank.rows[one])
                        found.setdefault(one, Prediction(label or "", confidence or 0, False))
                ids = [one for one in wanted if one in bank.rows and one not in found]
                pairs = zip(ids, bank.predictions([bank.rows[one] for one in ids]), strict=True)
                found |= {one: prediction for one, prediction in pairs if prediction}
        return found
