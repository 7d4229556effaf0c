"""An indexing run: plan, encode, commit slide by slide, and leave the set ready to search."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.tables import LabelTable
from engine.ingest.encoding import EncodingTask
from engine.ingest.planning import failed, plan_run
from engine.ingest.runners import Runner, run_here
from engine.progress import OnProgress, Progress, ignore_progress, portion
from engine.records import EmbeddingSet, Failure, FileResult, IndexReport, SlideRecord
from engine.regions.ladder import ASSUMED_MPP
from engine.regions.library import Libraries
from engine.regions.upkeep import load_projection, refit_if_due
from engine.slides.discovery import find_slides
from engine.store.catalog import DEFAULT_REGION_SET
from engine.store.folder import Store
from engine.store.sweep import sweep

_SLIDES_BETWEEN_UPKEEP = 20


def index_files(
    store: Store,
    paths: Sequence[Path],
    embedding_set: EmbeddingSet,
    *,
    table: LabelTable | None = None,
    mpp: float | None = None,
    generated: bool = False,
    runner: Runner = run_here,
    on_progress: OnProgress = ignore_progress,
) -> IndexReport:
    """Add slide files and folders to a region set. Work that is already done is not repeated."""
    found = find_slides(paths)
    if not found.slides and not found.refused:
        listed = ", ".join(map(str, paths))
        raise SlideScoutError(f"{listed}: no slide or image is there. Check the folder.")
    results = [FileResult(f.path, None, "failed", error=f.error) for f in found.refused]
    try:
        with store.writing():
            plan = plan_run(
                store, found.slides, embedding_set.name, table, mpp, portion(on_progress, 0, 0.01)
            )
            results += plan.settled
            slides = [replace(s, generated=generated or s.generated) for s in plan.to_encode]
            results += _add(store, slides, embedding_set, runner, portion(on_progress, 0.01, 0.95))
            results += [_copy_result(store, copy, embedding_set) for copy in plan.copies]
            store.catalog.record_failures(
                (Failure(result.path, result.error) for result in results if result.error),
                mended=(result.path for result in results if not result.error),
            )
            on_progress(Progress(0.95, "Building the index"))
            _finish(store, embedding_set, embedding_set.fitted_on)
    except OSError as error:
        raise SlideScoutError(
            f"{store.folder} cannot be written to ({error.strerror or error}). Free some space or "
            "mend its permissions, and run this again: finished slides are kept."
        ) from error
    finally:
        sweep(store)
    results.sort(key=lambda result: result.path)
    return IndexReport(tuple(results), tuple(plan.notes))


def _add(
    store: Store,
    slides: Sequence[SlideRecord],
    embedding_set: EmbeddingSet,
    runner: Runner,
    on_progress: OnProgress,
) -> Iterator[FileResult]:
    if not slides:
        return
    final = load_projection(store, embedding_set) if embedding_set.frozen else None
    tasks = [
        EncodingTask(
            store.path_of(slide),
            slide,
            embedding_set,
            final,
            store.vectors,
            store.thumbnail_path(slide.content_id),
            store.mask_path(slide.content_id),
        )
        for slide in slides
    ]
    with closing(runner(tasks, on_progress)) as outcomes:
        for number, (task, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, OSError) and outcome.errno in (errno.ENOSPC, errno.EDQUOT):
                raise outcome
            if isinstance(outcome, Exception):
                yield failed(task.path, outcome)
                continue
            (slide_id,) = store.catalog.add(embedding_set, [outcome])
            count, warnings = outcome.member.count, _warnings(outcome.slide)
            yield FileResult(str(task.path), slide_id, "indexed", count, warnings=warnings)
            if number % _SLIDES_BETWEEN_UPKEEP == 0 and number < len(tasks):
                _finish(store, embedding_set)


def _warnings(slide: SlideRecord) -> tuple[str, ...]:
    unknown = (
        f"It states no scale, so it is taken for a 20x scan ({ASSUMED_MPP} µm/px). "
        "Give --mpp, or an mpp column in the label table."
    )
    return slide.warnings if slide.mpp else (*slide.warnings, unknown)


def _copy_result(store: Store, copy: SlideRecord, embedding_set: EmbeddingSet) -> FileResult:
    snapshot, path = store.catalog.snapshot(), store.path_of(copy)
    for member in snapshot.members.get(embedding_set.name, {}).values():
        original = snapshot.slides[member.slide_id]
        if original.content_id == copy.content_id:
            note = f"{path} is a copy of {store.path_of(original)}, and counts as the same slide."
            return FileResult(str(path), member.slide_id, "unchanged", member.count, None, (note,))
    cause = f"{path}: it is a copy of a file that is not in this set. Index that file first."
    return FileResult(str(path), None, "failed", error=cause)


def _finish(store: Store, embedding_set: EmbeddingSet, fitted_before: int | None = None) -> None:
    snapshot = store.catalog.snapshot()
    stored = snapshot.sets.get(embedding_set.name)
    if stored is None:
        return
    if stored.weights != embedding_set.weights:
        store.catalog.save_set(replace(stored, weights=embedding_set.weights))
    if DEFAULT_REGION_SET not in snapshot.settings:
        store.catalog.set_setting(DEFAULT_REGION_SET, stored.name)
    refit_if_due(store, stored.name, fitted_before)
    Libraries(store).get(stored.name).update_indexes()
