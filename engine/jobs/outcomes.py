"""What a job says of the value that its call returned."""

from collections import Counter

from engine.errors import SlideScoutError
from engine.records.audits import AuditReport
from engine.records.cases import TrainingResult
from engine.records.concepts import MeasureReport, Taught
from engine.records.jobs import Outcome
from engine.records.runs import Run
from engine.records.slides import IndexReport
from engine.records.studies import Study
from engine.wording import some_of


def outcome_of(result: object) -> Outcome:
    """One sentence and any notes. Indexing in which every file failed is an error."""
    match result:
        case IndexReport(files=()):
            return Outcome("", result.notes)
        case IndexReport():
            return _indexed(result)
        case TrainingResult():
            return Outcome(f"Trained on {result.trained_slides:,} slides.", result.notes)
        case MeasureReport(measured=0, failures=(first, *_)):
            raise SlideScoutError(first.error)
        case MeasureReport():
            summary = f"Measured {result.measured:,} slide{'s' * (result.measured != 1)}."
            summary = summary if result.measured else "Every slide was up to date."
            return Outcome(summary, (*(one.error for one in result.failures), *result.notes))
        case Taught():
            summary = f"Taught {some_of([concept.name for concept in result.concepts])}."
            return Outcome(summary, (*(one.error for one in result.failures), *result.notes))
        case AuditReport():
            return Outcome(result.summary, result.notes)
        case Run():
            return Outcome(f"{result.title}.")
        case (Study(), [*notes]):
            return Outcome("The study is ready to be rated.", tuple(map(str, notes)))
    return result if isinstance(result, Outcome) else Outcome("")


def _indexed(report: IndexReport) -> Outcome:
    counts = Counter(result.status for result in report.files)
    errors = [result.error for result in report.files if result.error]
    if errors and len(errors) == len(report.files):
        more = f" {len(errors) - 1:,} more failed." if errors[1:] else ""
        raise SlideScoutError(errors[0] + more)
    # Not "indexed": the same report comes of importing features.
    summary = [f"{counts['indexed']:,} slide{'s' * (counts['indexed'] != 1)} read"]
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
