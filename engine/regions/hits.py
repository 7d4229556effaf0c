"""Making hits, and marking them once a list is whole."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.arrays import Array
from engine.records.regions import Box, Hit, SlideRegion
from engine.records.slides import SlideRecord
from engine.slides.query import Query


def marked(
    hits: Sequence[Hit], slides: Mapping[str, SlideRecord], source: SlideRegion | None
) -> tuple[Hit, ...]:
    """The hits with `own_patient` set. `source` is where the query was cut, if known."""
    origins = [hit.slide_id for hit in hits if hit.placed] + ([source.slide_id] if source else [])
    patients = {slides[slide_id].patient_key for slide_id in origins}
    return tuple(
        replace(hit, own_patient=slides[hit.slide_id].patient_key in patients) for hit in hits
    )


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
