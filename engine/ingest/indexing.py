"""An indexing run: plan, encode, commit slide by slide, and leave the set ready to search."""

import errno
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError, unwritable
from engine.exchange.tables import LabelTable
from engine.folders import Paths
from engine.ingest.encoding import EncodingTask
from engine.ingest.outcomes import failed, record_outcomes
from engine.ingest.planning import RunPlan, plan_run
from engine.ingest.runners import Runner, run_here
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records import EmbeddingSet, FileResult, IndexReport, SlideRecord
from engine.regions.ladder import ASSUMED_MPP
from engine.regions.libraries import Libraries
from engine.regions.refitting import load_projection, refit_if_due
from engine.slides.discovery import find_slides
from engine.store.catalog import DEFAULT_REGION_SET, Entry
from engine.store.folder import Store
from engine.store.sweep import sweep

# Searches scan new slides exactly, so the index takes them in before they are many.
_MOST_LOOSE_SLIDES, _MOST_LOOSE_KEYPOINTS = 32, 300_000
_FIRST_BATCH = 64


def index_files(
    store: Store,
    paths: Paths,
    embedding_set: EmbeddingSet,
    *,
    table: LabelTable | None = None,
    mpp: float | None = None,
    generated: bool = False,
    runner: Runner = run_here,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Add slide files and folders to a region set. Work that is already done is not repeated."""
    check_weights(embedding_set)
    found = find_slides(paths)
    run = _Run(store, embedding_set, runner)
    run.results += [failed(Path(bad.path), SlideScoutError(bad.error)) for bad in found.refused]
    try:
        with store.writing():
            planning = portion(on_progress, 0, 0.01)
            plan = plan_run(store, found.files, embedding_set.name, table, mpp, planning)
            run.results += plan.settled
            record_outcomes(store, run.results)
            slides = [replace(s, generated=generated or s.generated) for s in plan.to_encode]
            run.add(slides, portion(on_progress, 0.01, 0.95))
            run.report_copies(plan)
            on_progress(Progress(0.95, "Building the index"))
            run.settle()
    except OSError as error:
        raise unwritable(store.folder, error) from error
    finally:
        sweep(store)
    results = sorted(run.results, key=lambda result: result.path)
    return IndexReport(tuple(results), tuple(plan.notes))


class _Run:
    """Encodes and commits slides, and keeps their set searchable meanwhile."""

    def __init__(self, store: Store, embedding_set: EmbeddingSet, runner: Runner) -> None:
        self.results: list[FileResult] = []
        self._store, self._set, self._runner = store, embedding_set, runner
        self._libraries = Libraries(store)
        self._loose_slides = self._loose_keypoints = 0

    def add(self, slides: Sequence[SlideRecord], on_progress: OnProgress) -> None:
        """Encode in doubling batches, or all at once if there is no projection to fit.

        The projection is fitted between batches, so the order in which workers end is immaterial.
        """
        done = 0
        while done < len(slides):
            if done:
                self.settle()
            learning = self._set.method == "dense" and not self._set.frozen
            end = min(len(slides), max(_FIRST_BATCH, 2 * done)) if learning else len(slides)
            report = portion(on_progress, done / len(slides), end / len(slides))
            with closing(self._runner(self._tasks(slides[done:end]), report)) as outcomes:
                for task, outcome in outcomes:
                    self._commit(task.path, outcome)
            done = end

    def settle(self) -> None:
        """Fit the projection if that is due, and bring the indexes up to date."""
        catalog, name = self._store.catalog, self._set.name
        snapshot = catalog.snapshot()
        if not snapshot.members.get(name):
            return
        if snapshot.sets[name].weights != self._set.weights:
            catalog.save_set(replace(snapshot.sets[name], weights=self._set.weights))
        if DEFAULT_REGION_SET not in snapshot.settings:
            catalog.set_setting(DEFAULT_REGION_SET, name)
        refit_if_due(self._store, name, self._set.fitted_on)
        self._set = catalog.snapshot().sets[name]
        self._update_indexes()

    def report_copies(self, plan: RunPlan) -> None:
        """A further file with a slide's content has that slide's result."""
        store, snapshot = self._store, self._store.catalog.snapshot()
        members = snapshot.members.get(self._set.name, {})
        originals = {snapshot.slides[name].content_id: name for name in members}
        for copy in plan.copies:
            path, name = store.path_of(copy), originals.get(copy.content_id)
            if name is None:
                cause = f"{path}: it is a copy of a file that is not in this set. Index that first."
                self.results.append(failed(path, SlideScoutError(cause)))
                continue
            original = store.path_of(snapshot.slides[name])
            note = f"{path} is a copy of {original}, and counts as the same slide."
            count = members[name].count
            self.results.append(FileResult(str(path), name, "unchanged", count, warnings=(note,)))

    def _tasks(self, slides: Sequence[SlideRecord]) -> list[EncodingTask]:
        store = self._store
        final = load_projection(store, self._set) if self._set.frozen else None
        return [
            EncodingTask(
                store.path_of(slide),
                slide,
                self._set,
                final,
                store.vectors,
                store.thumbnail_path(slide.content_id),
                store.mask_path(slide.content_id),
            )
            for slide in slides
        ]

    def _commit(self, path: Path, outcome: Entry | Exception) -> None:
        if isinstance(outcome, OSError) and outcome.errno in (errno.ENOSPC, errno.EDQUOT):
            raise outcome
        if isinstance(outcome, Exception):
            self.results.append(failed(path, outcome))
            record_outcomes(self._store, self.results[-1:])
            return
        (slide_id,) = self._store.catalog.add(self._set, [outcome])
        count, warnings = outcome.member.count, _warnings(outcome.slide)
        self.results.append(FileResult(str(path), slide_id, "indexed", count, warnings=warnings))
        self._loose_slides += 1
        self._loose_keypoints += outcome.member.keypoints
        if (
            self._loose_slides >= _MOST_LOOSE_SLIDES
            or self._loose_keypoints >= _MOST_LOOSE_KEYPOINTS
        ):
            self._update_indexes()

    def _update_indexes(self) -> None:
        self._libraries.get(self._set.name).update_indexes()
        self._loose_slides = self._loose_keypoints = 0


def _warnings(slide: SlideRecord) -> tuple[str, ...]:
    unknown = (
        f"No scale is stated, so a 20x scan ({ASSUMED_MPP} µm/px) is assumed. "
        "If that is wrong, correct it on the slide's page, in the label table, or with --mpp."
    )
    return slide.warnings if slide.mpp else (*slide.warnings, unknown)
