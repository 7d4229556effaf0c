"""What goes into a region search, and what comes out."""

from dataclasses import dataclass, field

import numpy as np

from engine.arrays import Array
from engine.geometry import Region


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
    `unchecked` means that keypoints place the query here, but the slide's file could not be read.
    """

    slide_id: str
    region: Region
    score: float
    same_tissue: bool = False
    matches: tuple[tuple[float, float, float, float], ...] = field(default=(), repr=False)
    unchecked: bool = False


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


def point_pairs(
    query_points: Array, slide_points: Array
) -> tuple[tuple[float, float, float, float], ...]:
    """Two arrays of points as a hit's `matches`."""
    return tuple(map(tuple, np.column_stack([query_points, slide_points]).round(1).tolist()))
