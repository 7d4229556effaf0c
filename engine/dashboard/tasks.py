"""The long work that pages start. Each function runs in a worker: see `Jobs.start`."""

from collections import Counter
from pathlib import Path
from typing import Any

from engine.archive import Archive
from engine.dashboard import wording
from engine.dashboard.search.case_search import search_cases
from engine.demo.build import build_demo
from engine.errors import SlideScoutError
from engine.sets.settings import choose_set
from engine.progress import OnProgress
from engine.records.slides import IndexReport
from engine.jobs.queue import Outcome
from engine.cases.options import CaseOptions
from engine.cases.patch_sets import Selection
from engine.wording import some_of


def index(
    folder: Path,
    on_progress: OnProgress,
    paths: list[str],
    *,
    table: str | None,
    asked_at: float,
    finest_mpp: float | None,
    mpp: float | None,
    encoder: str | None,
    method: str | None,
) -> Outcome:
    """Add slide files and folders."""
    archive = Archive.open(folder)
    chosen = choose_set(
        archive.store.catalog.snapshot(), method=method, encoder=encoder, finest_mpp=finest_mpp
    )
    return _outcome(
        archive.intake.index(
            paths, chosen, labels=table, mpp=mpp, asked_at=asked_at, on_progress=on_progress
        )
    )


def index_again(folder: Path, on_progress: OnProgress) -> Outcome:
    """Encode the slides whose scale was corrected, in every region set that holds them."""
    return _outcome(Archive.open(folder).intake.index_stale(on_progress))


def import_features(
    folder: Path,
    on_progress: OnProgress,
    path: str,
    encoder: str,
    table: str | None,
    asked_at: float,
) -> Outcome:
    """Add a folder of feature files."""
    intake = Archive.open(folder).intake
    return _outcome(intake.import_features(path, encoder, table, on_progress, asked_at))


def embed_patches(
    folder: Path, on_progress: OnProgress, encoder: str, selection: Selection
) -> Outcome:
    """Encode every slide's patches as a new set for slide search."""
    cases = Archive.open(folder).cases
    return _outcome(cases.embed_patches(encoder, selection=selection, on_progress=on_progress))


def train(folder: Path, on_progress: OnProgress, target: str, embedding_set: str) -> Outcome:
    """Train the slide model."""
    archive = Archive.open(folder)
    report = archive.train(target=target, embedding_set=embedding_set, on_progress=on_progress)
    summary = f"Trained on {wording.count(report.trained_slides, 'slide')}."
    return Outcome(summary, report.notes)


def encode_and_search(
    folder: Path, on_progress: OnProgress, slide: str, options: dict[str, Any], search_id: str
) -> Outcome:
    """Encode a slide, given by id or as an upload, and keep a search for it as `search_id`."""
    search_cases(Archive.open(folder), slide, CaseOptions(**options), search_id, on_progress)
    return Outcome("The similar cases are on the Results page.")


def make_demo(folder: Path, on_progress: OnProgress) -> Outcome:
    """Draw, index and train on the generated cohort."""
    build_demo(folder, on_progress=on_progress)
    return Outcome("Click an example to search.")


def _outcome(report: IndexReport) -> Outcome:
    counts = Counter(result.status for result in report.files)
    errors = [result.error for result in report.files if result.error]
    if errors and len(errors) == len(report.files):
        more = f" {len(errors) - 1:,} more failed: see the Archive page." if errors[1:] else ""
        raise SlideScoutError(errors[0] + more)
    summary = [f"{wording.count(counts['indexed'], 'slide')} indexed"]
    summary += [
        f"{counts[status]:,} {status}" for status in ("unchanged", "failed") if counts[status]
    ]
    warned: dict[str, list[str]] = {}
    for result in report.files:
        for warning in result.warnings:
            warned.setdefault(warning, []).append(str(result.slide_id))
    if doubtful := sum(bool(result.warnings) for result in report.files):
        summary.append(f"{doubtful:,} with a warning: see the notes")
    warnings = [f"{some_of(slides)}: {warning}" for warning, slides in warned.items()]
    return Outcome(f"{', '.join(summary)}.", (*errors, *report.notes, *warnings))
