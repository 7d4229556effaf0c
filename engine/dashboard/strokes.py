"""What the viewer's pen sends, and the shapes that its strokes make."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np
import shapely

from engine.arrays import Array
from engine.geometry import Region
from engine.outlines import area_of, outline_of, smallest_rectangle
from engine.records.regions import SlideRegion
from engine.records.slides import SlideInfo


@dataclass(frozen=True)
class Point:
    """In level-0 pixels."""

    x: float
    y: float


@dataclass(frozen=True)
class Stroke:
    """One use of a tool. `ink` counts among those on offer, and `radius` is the brush's.

    To `sharpen` is to ask for a finer layer over the `box` that is in view.
    """

    id: int
    tool: Literal["box", "polygon", "brush", "eraser", "undo", "clear", "sharpen"]
    ink: int = 0
    points: tuple[Point, ...] = ()
    radius: float = 0.0
    box: Region | None = None

    def area_on(self, slide: SlideInfo) -> shapely.Geometry:
        """What a polygon, the brush or the eraser covers of the slide."""
        points = np.array([(point.x, point.y) for point in self.points])
        if self.tool == "polygon":
            area = area_of([[points]])
        else:
            line = shapely.LineString([points[0], *points]).simplify(self.radius / 20)
            area = line.buffer(self.radius, quad_segs=6)
        return area.intersection(shapely.box(0, 0, slide.width, slide.height))


class Inbox:
    """The browser sends each stroke until it hears that it was `taken`, so none is lost."""

    def __init__(self) -> None:
        self.taken = 0
        # A stroke starts a run of the page while the last may still be at work.
        self._lock = threading.Lock()

    def take(self, sent: Sequence[Mapping[str, Any]], use: Callable[[Stroke], None]) -> None:
        """Use each new stroke once. `use` must not call Streamlit, which could end the run."""
        with self._lock:
            for stroke in msgspec.convert(sent, list[Stroke]):
                if stroke.id > self.taken:
                    self.taken = stroke.id
                    use(stroke)


@dataclass
class Sketch:
    """One shape on a slide, as it was after each stroke."""

    slide: SlideInfo
    steps: list[SlideRegion | None] = field(default_factory=list)
    given: SlideRegion | None = None

    @property
    def place(self) -> SlideRegion | None:
        """The shape as it now stands."""
        return self.steps[-1] if self.steps else None

    def give(self, place: SlideRegion | None) -> None:
        """Go on from a shape that was drawn elsewhere, unless it is the one given last."""
        if place and place != self.given:
            self.steps.append(place)
        self.given = place

    def add(self, stroke: Stroke) -> None:
        """A box replaces the shape, a polygon or the brush adds to it, and the eraser cuts it."""
        if stroke.tool == "undo":
            del self.steps[-1:]
        elif stroke.tool in ("box", "clear"):
            self.steps.append(SlideRegion(self.slide.slide_id, stroke.box) if stroke.box else None)
        else:
            join = shapely.difference if stroke.tool == "eraser" else shapely.union
            area = join(area_within(self.place), stroke.area_on(self.slide))
            self.steps.append(place_of(self.slide.slide_id, area))


def area_within(place: SlideRegion | None) -> shapely.Geometry:
    """What a place covers."""
    if place and place.outline:
        # Rounding an outline can make its rings touch.
        area = shapely.from_wkt(place.outline)
        return shapely.make_valid(area, method="structure", keep_collapsed=False)
    return shapely.Polygon(place and place.region.corners)


def place_of(slide_id: str, area: shapely.Geometry) -> SlideRegion | None:
    """An area as a query or an example, or None if it is empty."""
    area = shapely.union_all([part for part in shapely.get_parts(area) if part.area])
    region = smallest_rectangle(area)
    return SlideRegion(slide_id, region, outline_of(area, region)) if region else None


def rings_of(place: SlideRegion) -> list[Array]:
    """The corners of a place's outer edges and of its holes."""
    rings = shapely.get_rings(shapely.get_parts(area_within(place)))
    return [shapely.get_coordinates(ring) for ring in rings]
