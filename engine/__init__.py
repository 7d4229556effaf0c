"""SlideScout: reverse image search for pathology archives.

The names in `__all__` are the public interface. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.archive import Archive
    from engine.errors import SlideScoutError
    from engine.geometry import Region
    from engine.progress import Progress
    from engine.records import SlideLabels
    from engine.regions.results import SlideRegion

__version__ = "1.0.0"
__all__ = ["Archive", "Progress", "Region", "SlideLabels", "SlideRegion", "SlideScoutError"]

_HOMES = {
    "Archive": "engine.archive",
    "Progress": "engine.progress",
    "Region": "engine.geometry",
    "SlideLabels": "engine.records",
    "SlideRegion": "engine.regions.results",
    "SlideScoutError": "engine.errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and the workers start at once.
    if name not in _HOMES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
