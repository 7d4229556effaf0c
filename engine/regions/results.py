"""What goes into a region search, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.arrays import Array
from engine.geometry import Region
from engine.naming import folded
from engine.records import SlideRecord


@dataclass(frozen=True)
class SlideRegion:
    """A rotated rectangle on an indexed slide."""

    slide_id: str
    region: Region


@dataclass(frozen=True)
class Hit:
    """A place that answers a query. `same_tissue` means that the pixels were compared and agree.

    `score` is at most 1: pixel correlation for the same tissue, anchor similarity otherwise.
    `matches` pairs points of the query with points of the slide: (query x, y, slide x, y).
    """

    slide_id: str
    region: Region
    score: float
    same_tissue: bool = False
    matches: tuple[tuple[float, float, float, float], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class MethodResult:
    """What a method found. `query_mpp` refers to the prepared query's pixels."""

    hits: tuple[Hit, ...]
    notes: tuple[str, ...] = ()
    query_mpp: float | None = None


@dataclass(frozen=True)
class SearchResult:
    """Hits, best first, with advice in `notes`. `query_mpp` is the query's scale, if known."""

    hits: tuple[Hit, ...]
    seconds: float
    notes: tuple[str, ...] = ()
    query_mpp: float | None = None


@dataclass(frozen=True)
class SlideFilter:
    """Which slides may be hits. A slide with no patient is excluded by its id."""

    site: str | None = None
    label: str | None = None
    exclude_patient: str | None = None
    in_slide: str | None = None

    def allowed(self, slides: Sequence[SlideRecord]) -> Array:
        """For each slide, whether it passes."""
        if self == EVERY_SLIDE:
            return np.ones(len(slides), bool)
        return np.array([self._admits(slide) for slide in slides], bool)

    def excludes(self, slide: SlideRecord) -> bool:
        """Whether the slide is of the patient to leave out."""
        patient = slide.patient_or_id
        return self.exclude_patient is not None and _same_text(self.exclude_patient, patient)

    def _admits(self, slide: SlideRecord) -> bool:
        return (
            _same_text(self.site, slide.site)
            and _same_text(self.label, slide.label)
            and not self.excludes(slide)
            and self.in_slide in (None, slide.slide_id)
        )


EVERY_SLIDE = SlideFilter()


def point_pairs(
    query_points: Array, slide_points: Array
) -> tuple[tuple[float, float, float, float], ...]:
    """Two arrays of points as a hit's `matches`."""
    return tuple(map(tuple, np.column_stack([query_points, slide_points]).round(1).tolist()))


def _same_text(wanted: str | None, found: str | None) -> bool:
    return wanted is None or folded(wanted) == folded(found)
