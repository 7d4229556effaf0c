"""The long work that pages start. Each function runs in a worker: see `Jobs.start`."""

from collections import Counter
from typing import Any

from engine.archive import Archive
from engine.dashboard import wording
from engine.demo.build import build_demo
from engine.errors import SlideScoutError
from engine.progress import OnProgress
from engine.records.cases import CaseOptions, Selection
from engine.records.jobs import Outcome
from engine.records.slides import IndexReport
from engine.wording import some_of


def index(
    archive: Archive,
    on_progress: OnProgress,
    paths: list[str],
    *,
    table: str | None,
    finest_mpp: float | None,
    mpp: float | None,
    encoder: str | None,
    method: str | None,
) -> Outcome:
    """Add slide files and folders."""
    settings: dict[str, Any] = {"finest_mpp": finest_mpp, "encoder": encoder, "method": method}
    return _outcome(
        archive.index(paths, labels=table, mpp=mpp, on_progress=on_progress, **settings)
    )


def index_again(archive: Archive, on_progress: OnProgress) -> Outcome:
    """Encode the slides whose scale was corrected, in every region set that holds them."""
    return _outcome(archive.sets.encode_stale(on_progress))


def import_features(
    archive: Archive,
    on_progress: OnProgress,
    path: str,
    encoder: str,
    table: str | None,
) -> Outcome:
    """Add a folder of feature files."""
    return _outcome(
        archive.import_features(path, encoder=encoder, labels=table, on_progress=on_progress)
    )


def embed_patches(
    archive: Archive, on_progress: OnProgress, encoder: str, selection: Selection
) -> Outcome:
    """Encode every slide's patches as a new set for slide search."""
    cases = archive.cases
    return _outcome(cases.embed_patches(encoder, selection=selection, on_progress=on_progress))


def train(archive: Archive, on_progress: OnProgress, target: str, embedding_set: str) -> Outcome:
    """Train the slide model."""
    report = archive.train(target=target, embedding_set=embedding_set, on_progress=on_progress)
    summary = f"Trained on {wording.count(report.trained_slides, 'slide')}."
    return Outcome(summary, report.notes)


def encode_and_search(
    archive: Archive, on_progress: OnProgress, slide: str, options: dict[str, Any], search_id: str
) -> Outcome:
    """Encode a slide, given by id or as an upload, and keep a search for it as `search_id`."""
    archive.history.search_cases(slide, CaseOptions(**options), search_id, on_progress)
    return Outcome("The similar cases are on the Results page.")


def make_demo(archive: Archive, on_progress: OnProgress) -> Outcome:
    """Draw, index and train on the generated cohort."""
    build_demo(archive.path, on_progress=on_progress)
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
