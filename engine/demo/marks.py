"""A search that strays, and the ticks and crosses that put it right.

The query is a sheet of lymphoma. By looks alone, reactive nodes are among its hits.
"""

from dataclasses import replace

from engine.geometry import Region
from engine.records.regions import RegionOptions, SlideRegion


def _box(patient: int, x: int, y: int) -> SlideRegion:
    return SlideRegion(f"lymph-node-{patient}-HE", Region(x, y, 140, 105))


QUERY = _box(29, 610, 770)
TICKS = (_box(27, 390, 970), _box(27, 960, 460))
CROSSES = (_box(21, 610, 800), _box(22, 410, 800))
MARKED_SLIDES = {place.slide_id for place in (QUERY, *TICKS, *CROSSES)}


def with_marks(options: RegionOptions) -> RegionOptions:
    """The options with the ticks and crosses."""
    return replace(options, like=TICKS, unlike=CROSSES)
