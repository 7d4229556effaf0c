"""SlideScout: reverse image search for pathology archives.

The names in `__all__` are the public interface. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.archive import Archive as Archive
    from engine.errors import SlideScoutError as SlideScoutError
    from engine.geometry import Region as Region
    from engine.progress import Progress as Progress
    from engine.records.cases import CaseHit as CaseHit
    from engine.records.cases import CaseResult as CaseResult
    from engine.records.cases import TrainingResult as TrainingResult
    from engine.records.regions import Hit as Hit
    from engine.records.regions import SearchResult as SearchResult
    from engine.records.regions import SlideRegion as SlideRegion
    from engine.records.slides import Failure as Failure
    from engine.records.slides import FileResult as FileResult
    from engine.records.slides import IndexReport as IndexReport
    from engine.records.slides import SlideInfo as SlideInfo
    from engine.records.slides import SlideLabels as SlideLabels

__version__ = "2.0.0"

_PUBLIC = {
    "engine.archive": ("Archive",),
    "engine.records.cases": ("CaseHit", "CaseResult", "TrainingResult"),
    "engine.errors": ("SlideScoutError",),
    "engine.geometry": ("Region",),
    "engine.progress": ("Progress",),
    "engine.records.slides": ("Failure", "FileResult", "IndexReport", "SlideInfo", "SlideLabels"),
    "engine.records.regions": ("Hit", "SearchResult", "SlideRegion"),
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and the workers start at once.
    if name not in _HOMES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
