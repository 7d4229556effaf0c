"""Bringing slides into the archive, so that region search and slide search both have them."""

from collections.abc import Sequence
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.tables import LabelTable, read_label_table
from engine.folders import Paths
from engine.ingest.features import import_feature_files, imported_set
from engine.ingest.indexing import index_files, index_slides
from engine.ingest.runners import Runner, run_here
from engine.sets.settings import choose_set
from engine.ingest.staleness import is_stale, stale_by_set
from engine.limits import check_mpp
from engine.progress import OnProgress, ignore_progress, portion, step_of
from engine.records.slides import EmbeddingSet, FileResult, IndexReport
from engine.sets.roles import choose_region_set
from engine.cases.entries import BankEntries
from engine.services.slide_search.sets import slide_sets
from engine.store.catalog import DEFAULT_REGION_SET, DEFAULT_SLIDE_SET
from engine.store.folder import Store
from engine.store.snapshot import Snapshot
from engine.wording import some_of


class Intake:
    """The ways in: slide files, feature files, and slides whose scale was corrected."""

    def __init__(self, store: Store, bank: BankEntries) -> None:
        self._store, self._bank = store, bank

    def index(
        self,
        paths: Paths,
        embedding_set: EmbeddingSet | None = None,
        *,
        labels: str | Path | None = None,
        mpp: float | None = None,
        generated: bool = False,
        asked_at: float | None = None,
        runner: Runner = run_here,
        on_progress: OnProgress = ignore_progress,
    ) -> IndexReport:
        """Add slides to a region set, or to the default. `generated` ones show no real tissue."""
        check_mpp(mpp)
        before = self._store.catalog.snapshot()
        chosen = embedding_set or choose_set(before)
        trained = _trained_set_beside(before, chosen)
        share = 0.5 if trained else 0.98
        report = index_files(
            self._store,
            paths,
            chosen,
            table=_read_table(labels),
            mpp=mpp,
            generated=generated,
            asked_at=asked_at,
            runner=runner,
            on_progress=portion(on_progress, 0, share),
        )
        added = sorted({result.slide_id for result in report.files if result.slide_id})
        notes = report.notes + _default_set_note(self._store, chosen)
        if trained:
            notes += self._keep_up(trained, added, runner, portion(on_progress, share, 0.98))
        notes += self._tell_slide_search(added, portion(on_progress, 0.98, 1))
        return IndexReport(report.files, notes)

    def index_stale(self, on_progress: OnProgress) -> IndexReport:
        """Encode the slides whose scale was corrected, in every region set that holds them."""
        stale = stale_by_set(self._store.catalog.snapshot())
        results: list[FileResult] = []
        for number, (known, slides) in enumerate(stale):
            report = step_of(on_progress, number, len(stale))
            results += index_slides(self._store, slides, known, on_progress=report).files
        return IndexReport(tuple(results), self._bank.refresh() if results else ())

    def make_default(self, name: str, on_progress: OnProgress = ignore_progress) -> IndexReport:
        """Have region search use this set, once it holds every slide that search finds now."""
        store, snapshot = self._store, self._store.catalog.snapshot()
        chosen = choose_region_set(snapshot, name, store.folder)
        searched = snapshot.members[choose_region_set(snapshot, None, store.folder).name]
        slides = [snapshot.slides[slide_id] for slide_id in searched]
        report = index_slides(store, slides, chosen, on_progress=on_progress)
        if errors := [result.error for result in report.files if result.error]:
            raise SlideScoutError(
                f"{chosen.name} would lose {len(errors):,} of the slides, so it is not used. "
                f"{errors[0]}"
            )
        store.catalog.set_setting(DEFAULT_REGION_SET, chosen.name)
        return report

    def import_features(
        self,
        paths: Paths,
        encoder: str,
        labels: str | Path | None,
        on_progress: OnProgress,
        asked_at: float | None = None,
    ) -> IndexReport:
        """Add slides as feature files of the named encoder, and make their set the default."""
        catalog, target = self._store.catalog, imported_set(encoder)
        reading = portion(on_progress, 0, 0.8)
        report = import_feature_files(
            self._store,
            paths,
            target,
            table=_read_table(labels),
            asked_at=asked_at,
            on_progress=reading,
        )
        if all(result.status == "failed" for result in report.files):
            return report
        notes = report.notes
        if slide_sets(catalog.snapshot())[0].name != target.name:
            notes += (f"Slide search now uses the set {target.name!r}.",)
        catalog.set_setting(DEFAULT_SLIDE_SET, target.name)
        return IndexReport(report.files, notes + self._bank.refresh(portion(on_progress, 0.8, 1)))

    def _keep_up(
        self, trained: EmbeddingSet, added: Sequence[str], runner: Runner, report: OnProgress
    ) -> tuple[str, ...]:
        snapshot = self._store.catalog.snapshot()
        members, slides = snapshot.members[trained.name], map(snapshot.slide, added)
        lacking = [
            slide
            for slide in slides
            if slide.slide_id not in members or is_stale(slide, members[slide.slide_id])
        ]
        if not lacking:
            return ()
        try:
            again = index_slides(self._store, lacking, trained, runner, report)
        except SlideScoutError as error:
            return (f"{trained.name}: {error}",)
        return (
            f"New slides are encoded twice, since the slide model is of the set {trained.name}. "
            "To end that, train on the set that region search uses.",
            *(f"{trained.name}: {result.error}" for result in again.files if result.error),
        )

    def _tell_slide_search(self, added: Sequence[str], report: OnProgress) -> tuple[str, ...]:
        snapshot = self._store.catalog.snapshot()
        if not (sets := slide_sets(snapshot)):
            return ()
        default, notes = sets[0], self._bank.refresh(report)
        if absent := [name for name in added if name not in snapshot.members[default.name]]:
            lacking = f"Slide search uses the set {default.name!r}, which lacks {some_of(absent)}."
            return (f"{lacking} {_how_to_add(default)}", *notes)
        return notes


def _read_table(labels: str | Path | None) -> LabelTable | None:
    return read_label_table(Path(labels).expanduser()) if labels else None


def _trained_set_beside(snapshot: Snapshot, chosen: EmbeddingSet) -> EmbeddingSet | None:
    """Slide search's `dense` set, if region search has left it for `chosen`, as by a new stride."""
    trained = snapshot.sets.get(snapshot.settings.get(DEFAULT_SLIDE_SET, ""))
    if trained is None or trained.method != "dense" or trained.name == chosen.name:
        return None
    return trained if snapshot.settings.get(DEFAULT_REGION_SET) == chosen.name else None


def _how_to_add(embedding_set: EmbeddingSet) -> str:
    if embedding_set.method == "imported":
        return "Import their features too."
    if embedding_set.method == "patches":
        return f"Run `slidescout embed-patches --encoder {embedding_set.encoder}` again."
    return "Index them with that set's settings too, or train on the set that they are in."


def _default_set_note(store: Store, embedding_set: EmbeddingSet) -> tuple[str, ...]:
    snapshot, name = store.catalog.snapshot(), embedding_set.name
    default = snapshot.settings.get(DEFAULT_REGION_SET, name)
    if default == name or name not in snapshot.sets:
        return ()
    return (
        f"These slides are in the set {name}, and search uses {default}. Choose the set when you "
        f"search (`--set {name}`), or switch with `slidescout sets --default {name}`.",
    )
