"""What goes into a region search, and what comes out."""

from dataclasses import dataclass, field, replace

import numpy as np

from engine.arrays import Array
from engine.geometry import Region
from engine.slides.query import Box, Query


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
    `part` is the left, top, width and height of what `region` shows of the query; None for all.
    """

    slide_id: str
    region: Region
    score: float
    same_tissue: bool = False
    matches: tuple[tuple[float, float, float, float], ...] = field(default=(), repr=False)
    unchecked: bool = False
    part: Box | None = None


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


def hit_of_part(hit: Hit, box: Box, query: Query) -> Hit:
    """A hit for a `box` of the query's pixels, told in the pixels of the whole image as given."""
    x, y, width, height = hit.part or (0, 0, *box[2:])
    zoom = np.divide(query.given_size, query.size)
    corners = (np.add(box[:2], [[x, y], [x + width, y + height]]) * zoom).round().astype(int)
    (left, top), (right, bottom) = corners.tolist()
    pairs = np.reshape(hit.matches, (-1, 4))
    matches = point_pairs((pairs[:, :2] + box[:2]) * zoom, pairs[:, 2:])
    return replace(hit, matches=matches, part=(left, top, right - left, bottom - top))


def point_pairs(
    query_points: Array, slide_points: Array
) -> tuple[tuple[float, float, float, float], ...]:
    """Two arrays of points as a hit's `matches`."""
    return tuple(map(tuple, np.column_stack([query_points, slide_points]).round(1).tolist()))
