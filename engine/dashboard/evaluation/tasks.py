"""The experiments as jobs. Settings reach the worker as the fields of their dataclass."""

from pathlib import Path
from typing import Any

from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.evaluation.alpha import AlphaSettings
from engine.evaluation.reader_study import StudySettings
from engine.evaluation.region_experiment import RegionSettings
from engine.evaluation.slide_experiment import SlideSettings
from engine.evaluation.stride_sweep import SweepSettings
from engine.progress import OnProgress
from engine.jobs.queue import Outcome


def regions(folder: Path, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Compare region methods."""
    run = Archive.open(folder).experiments.regions(RegionSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def slides(folder: Path, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Compare slide methods."""
    run = Archive.open(folder).experiments.slides(SlideSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def calibrate(folder: Path, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Estimate α."""
    run = Archive.open(folder).experiments.strides.calibrate(AlphaSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def sweep(folder: Path, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Measure search at several strides."""
    run = Archive.open(folder).experiments.strides.sweep(SweepSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def apply_stride(folder: Path, on_progress: OnProgress, stride: int) -> Outcome:
    """Index at another stride, and search that set from now on."""
    report = Archive.open(folder).experiments.strides.apply(stride, on_progress)
    summary, *notes = report.notes
    if errors := [result.error for result in report.files if result.error]:
        raise SlideScoutError(f"{errors[0]} {summary}")
    return Outcome(summary, tuple(notes))


def use_index(folder: Path, on_progress: OnProgress, name: str) -> Outcome:
    """Search that set from now on, with the slides that were added since it was last used."""
    Archive.open(folder).intake.make_default(name, on_progress)
    return Outcome(f"Search now uses {name}.")


def draw_study(folder: Path, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Draw a reader study's cases."""
    _, notes = Archive.open(folder).experiments.studies.create(
        StudySettings(**settings), on_progress
    )
    return Outcome("The study is ready to be rated.", tuple(notes))
