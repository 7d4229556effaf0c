"""The slide viewer. Its browser side is in static/viewer/."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache

import streamlit as st
from PIL import Image

from engine.archive import Archive
from engine.dashboard import theme, urls
from engine.dashboard.routes import STATIC
from engine.dashboard.strokes import Inbox, Sketch, Stroke, rings_of
from engine.figures.drawing import data_url, encoded
from engine.geometry import Region
from engine.records.regions import SlideRegion
from engine.records.slides import SlideInfo

# Streamlit loads this text as a module with no address, so its import must be absolute.
_LOADER = """
const viewer = await import(`${location.origin}/viewer/viewer.js`);
export default viewer.default;
"""


@dataclass(frozen=True)
class Outline:
    """A rotated rectangle on the tissue. Its label sits on the region's top-left corner."""

    region: Region
    colour: str
    label: str = ""
    faint: bool = False


@dataclass(frozen=True)
class Shape:
    """An area as it was drawn, holes included."""

    place: SlideRegion
    colour: str


@dataclass(frozen=True)
class Ink:
    """A colour to draw in, and what it means."""

    name: str
    colour: str


@dataclass(frozen=True)
class Pen:
    """The tools on offer, of which `tool` is in hand at first. `box` can be moved and turned."""

    tools: Sequence[str]
    tool: str
    inks: Sequence[Ink]
    can_undo: bool
    box: Region | None = None


@dataclass(frozen=True)
class QueryOverlay:
    """A `size` image that can be blended over `region`, with the `matches` of a hit.

    `part` is the left, top, width and height of what the region shows, if not all of the image.
    """

    url: str
    size: tuple[int, int]
    region: Region
    matches: Sequence[tuple[float, float, float, float]] = ()
    part: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Layer:
    """A translucent picture laid over `region`, with a legend whose `colours` run low to high.

    `ticks` are the values that the colours stand for, at even steps.
    """

    url: str
    region: Region
    legend: str
    colours: Sequence[str]
    ticks: Sequence[str] = ()

    @classmethod
    def of(
        cls, picture: Image.Image, region: Region, legend: str, colours: Sequence[str] = theme.HEAT
    ) -> "Layer":
        """A layer that carries its picture."""
        url = data_url(encoded(picture, "PNG"), "png")
        return cls(url, region, legend, colours)


def show_slide(
    archive: Archive,
    slide: SlideInfo,
    *,
    key: str,
    outlines: Sequence[Outline] = (),
    shapes: Sequence[Shape] = (),
    pen: Pen | None = None,
    focus: Region | None = None,
    upright: bool = False,
    query: QueryOverlay | None = None,
    layer: Layer | None = None,
    height: str = "calc(100dvh - var(--ss-above-viewer, 232px))",
) -> None:
    """Show a slide, at `focus` if given, and turned so that it stands `upright` if asked.

    The view moves only when the slide or `focus` changes. `height` is CSS. What is drawn with a
    `pen` comes from `take_strokes`, under the same `key`.
    """
    scene = {
        "key": key,
        "slide": {
            "name": slide.slide_id,
            "width": slide.width,
            "height": slide.height,
            "mpp": slide.mpp,
            "tileSize": urls.TILE_SIZE,
            "tileUrl": urls.tiles(archive, slide),
            "thumbnailUrl": urls.thumbnail(archive, slide),
        },
        "focus": focus and asdict(focus),
        "height": height,
        "outlines": [asdict(outline) for outline in outlines],
        "shapes": [
            {"rings": [ring.tolist() for ring in rings_of(shape.place)], "colour": shape.colour}
            for shape in shapes
        ],
        "pen": pen and asdict(pen) | {"taken": _inbox(key).taken},
        "upright": upright,
        "query": query and asdict(query),
        "layer": layer and asdict(layer),
    }
    _mount(scene, key)


def take_strokes(key: str, use: Callable[[Stroke], None]) -> None:
    """Use each stroke that was drawn in that viewer since the last run. Call it before showing."""
    _inbox(key).take(st.session_state.get(key, {}).get("strokes") or [], use)


def draw_shape(
    archive: Archive,
    slide: SlideInfo,
    *,
    key: str,
    given: SlideRegion | None = None,
    focus: Region | None = None,
    height: str = "calc(100dvh - var(--ss-above-viewer, 200px))",
) -> Sketch:
    """Show a slide to draw one shape on, perhaps from a `given` one. It outlasts the page."""
    key = f"{key}-{abs(hash((archive.path, slide.slide_id, slide.content_id)))}"
    sketch: Sketch = st.session_state.setdefault(f"sketch-{key}", Sketch(slide))
    take_strokes(key, sketch.add)
    sketch.give(given)
    place = sketch.place
    pen = Pen(
        ("move", "box", "polygon", "brush", "eraser", "clear"),
        "move" if place else "box",
        [Ink("Query", theme.QUERY)],
        can_undo=bool(sketch.steps),
        box=place.region if place and not place.outline else None,
    )
    shapes = [Shape(place, theme.QUERY)] if place and place.outline else []
    show_slide(archive, slide, key=key, shapes=shapes, pen=pen, focus=focus, height=height)
    return sketch


def _inbox(key: str) -> Inbox:
    inbox: Inbox = st.session_state.setdefault(f"inbox-{key}", Inbox())
    return inbox


def _mount(scene: Mapping[str, object], key: str) -> None:
    component = st.components.v2.component(
        "slide_viewer", html=_source("viewer.html"), css=_source("viewer.css"), js=_LOADER
    )
    # The round trip turns NumPy's numbers, which regions may hold, into JSON's.
    data = json.loads(json.dumps(scene, default=lambda number: number.item()))
    component(data=data, key=key, on_strokes_change=lambda: None)


@cache
def _source(name: str) -> str:
    return (STATIC / "viewer" / name).read_text("utf-8")
