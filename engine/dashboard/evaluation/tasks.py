"""The experiments as jobs. Settings reach the worker as the fields of their dataclass."""

from typing import Any

from engine.archive import Archive
from engine.evaluation.alpha import AlphaSettings
from engine.evaluation.reader_study import StudySettings
from engine.evaluation.region_experiment import RegionSettings
from engine.evaluation.slide_experiment import SlideSettings
from engine.evaluation.stride_sweep import SweepSettings
from engine.progress import OnProgress
from engine.records.jobs import Outcome


def regions(archive: Archive, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Compare region methods."""
    run = archive.experiments.regions(RegionSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def slides(archive: Archive, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Compare slide methods."""
    run = archive.experiments.slides(SlideSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def calibrate(archive: Archive, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Estimate α."""
    run = archive.experiments.strides.calibrate(AlphaSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def sweep(archive: Archive, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Measure search at several strides."""
    run = archive.experiments.strides.sweep(SweepSettings(**settings), on_progress)
    return Outcome(f"{run.title}.")


def apply_stride(archive: Archive, on_progress: OnProgress, stride: int) -> Outcome:
    """Index at another stride, and search that set from now on."""
    report = archive.experiments.strides.apply(stride, on_progress)
    summary, *notes = report.notes
    return Outcome(summary, tuple(notes))


def use_index(archive: Archive, on_progress: OnProgress, name: str) -> Outcome:
    """Search that set from now on, with the slides that were added since it was last used."""
    archive.sets.use("similar", name, on_progress)
    return Outcome(f"Search now uses {name}.")


def draw_study(archive: Archive, on_progress: OnProgress, settings: dict[str, Any]) -> Outcome:
    """Draw a reader study's cases."""
    _, notes = archive.experiments.studies.create(StudySettings(**settings), on_progress)
    return Outcome("The study is ready to be rated.", tuple(notes))
