"""The slide viewer. Its browser side is in static/viewer/."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache

import streamlit as st
from PIL import Image

from engine.archive import Archive
from engine.dashboard import drawing, theme, urls
from engine.dashboard.routes import STATIC
from engine.geometry import Region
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
        url = drawing.data_url(drawing.encoded(picture, "PNG"), "png")
        return cls(url, region, legend, colours)


def show_slide(
    archive: Archive,
    slide: SlideInfo,
    *,
    key: str,
    outlines: Sequence[Outline] = (),
    focus: Region | None = None,
    upright: bool = False,
    query: QueryOverlay | None = None,
    layer: Layer | None = None,
    height: str = "calc(100dvh - var(--ss-above-viewer, 232px))",
) -> None:
    """Show a slide, at `focus` if given, and turned so that it stands `upright` if asked.

    The view moves only when the slide or `focus` changes. `height` is CSS.
    """
    scene = _scene(archive, slide, key, focus, height) | {
        "outlines": [asdict(outline) for outline in outlines],
        "upright": upright,
        "query": query and asdict(query),
        "layer": layer and asdict(layer),
    }
    _mount(scene, key)


def draw_box(
    archive: Archive, slide: SlideInfo, *, key: str, start: Region | None = None
) -> Region | None:
    """Show a slide on which a box can be drawn, moved and turned, and return the box."""
    key = f"{key}-{abs(hash((slide.content_id, start)))}"
    drawn = st.session_state.get(key, {}).get("box")
    box = Region(**drawn) if drawn else start
    scene = _scene(archive, slide, key, start, "calc(100dvh - var(--ss-above-viewer, 200px))")
    _mount(scene | {"box": box and asdict(box), "boxColour": theme.QUERY}, key)
    return box


def _scene(
    archive: Archive, slide: SlideInfo, key: str, focus: Region | None, height: str
) -> dict[str, object]:
    return {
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
        "outlines": [],
        "box": None,
        "boxColour": None,
    }


def _mount(scene: dict[str, object], key: str) -> None:
    component = st.components.v2.component(
        "slide_viewer", html=_source("viewer.html"), css=_source("viewer.css"), js=_LOADER
    )
    # The round trip turns NumPy's numbers, which regions may hold, into JSON's.
    data = json.loads(json.dumps(scene, default=lambda number: number.item()))
    component(data=data, key=key, on_box_change=lambda: None)


@cache
def _source(name: str) -> str:
    return (STATIC / "viewer" / name).read_text("utf-8")
