"""The long work that pages start. Each function runs in a worker: see `Jobs.start`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.archive import Archive
from engine.cases.ranking import Filter
from engine.dashboard import wording
from engine.dashboard.search.case_search import search_cases
from engine.demo.build import build_demo
from engine.errors import SlideScoutError
from engine.progress import OnProgress, portion
from engine.records import REGION_METHODS, IndexReport
from engine.services.jobs import Outcome


def index(
    folder: Path,
    on_progress: OnProgress,
    paths: list[str],
    *,
    uploaded_table: str | None,
    mpp: float | None,
    encoder: str | None,
    method: str | None,
) -> Outcome:
    """Add slide files and folders."""
    with _used_up(uploaded_table) as labels:
        report = Archive.open(folder).index(
            paths, labels=labels, mpp=mpp, encoder=encoder, method=method, on_progress=on_progress
        )
        return _outcome(report)


def index_again(folder: Path, on_progress: OnProgress) -> Outcome:
    """Encode the slides whose scale was corrected, in every region set that holds them."""
    archive = Archive.open(folder)
    stale, snapshot = archive.collection.stale_slides(), archive.store.catalog.snapshot()
    sets = [known for known in snapshot.sets.values() if known.method in REGION_METHODS]
    reports = []
    for number, known in enumerate(sets):
        held = [snapshot.slides[name] for name in stale if name in snapshot.members[known.name]]
        if held:
            reports.append(
                archive.index(
                    [archive.store.path_of(slide) for slide in held],
                    encoder=known.encoder,
                    weights=known.weights,
                    method=known.method,
                    finest_mpp=known.mpp,
                    stride=known.stride,
                    on_progress=portion(on_progress, number / len(sets), (number + 1) / len(sets)),
                )
            )
    return _outcome(IndexReport(tuple(result for report in reports for result in report.files)))


def import_features(
    folder: Path, on_progress: OnProgress, path: str, encoder: str, uploaded_table: str | None
) -> Outcome:
    """Add a folder of feature files."""
    with _used_up(uploaded_table) as labels:
        report = Archive.open(folder).import_features(
            path, encoder=encoder, labels=labels, on_progress=on_progress
        )
        return _outcome(report)


def train(folder: Path, on_progress: OnProgress, target: str, embedding_set: str) -> Outcome:
    """Train the slide model."""
    cases = Archive.open(folder).cases
    report = cases.train(target=target, embedding_set=embedding_set, on_progress=on_progress).report
    summary = f"Trained on {wording.count(report.trained_slides, 'slide')}."
    return Outcome(summary, tuple(report.notes))


def find_cases(
    folder: Path,
    on_progress: OnProgress,
    path: str,
    k: int,
    label_filter: Filter,
    same_site: bool,
    search_id: str,
) -> Outcome:
    """Add an uploaded slide to the archive, and keep a search for it as `search_id`."""
    archive = Archive.open(folder)
    search_cases(archive, Path(path), k, label_filter, same_site, search_id, on_progress)
    return Outcome("The similar cases are on the Results page.")


def make_demo(folder: Path, on_progress: OnProgress) -> Outcome:
    """Draw, index and train on the generated cohort."""
    build_demo(folder, on_progress=on_progress)
    return Outcome("It is ready. Click an example to search.")


@contextmanager
def _used_up(upload: str | None) -> Iterator[str | None]:
    """Delete an uploaded table once its job succeeds: it would outlive the patients it names."""
    yield upload
    if upload:
        with suppress(OSError):
            Path(upload).unlink()
            Path(upload).parent.rmdir()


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
    warnings = [f"{one.slide_id}: {warning}" for one in report.files for warning in one.warnings]
    return Outcome(f"{', '.join(summary)}.", (*errors, *report.notes, *warnings))
