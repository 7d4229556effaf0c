"""Pictures of slides, made on the server."""

import threading
from collections import defaultdict
from typing import Any

from PIL import Image

from engine.archive import Archive
from engine.figures.drawing import fitted, outlined
from engine.geometry import Region, whole_region
from engine.records.regions import SlideRegion
from engine.records.slides import SlideInfo

# Short, because Windows can neither move nor delete a file that is open.
_IDLE_SECONDS = 15

_open: dict[tuple[object, ...], tuple[Any, threading.Timer]] = {}
# A lock for each slide: a slow network drive must not hold up the others.
_opening: defaultdict[tuple[object, ...], threading.Lock] = defaultdict(threading.Lock)


def whole_slide(slide: SlideInfo) -> Region:
    """The region that covers all of level 0."""
    return whole_region(slide.width, slide.height)


def thumbnail(archive: Archive, slide_id: str, side: int) -> Image.Image:
    """The whole slide, at most `side` pixels long."""
    slide = archive.slide(slide_id)
    try:
        # Given the file itself, Pillow decodes only as much of it as the size needs.
        with Image.open(archive.pictures.thumbnail_path(slide_id)) as picture:
            picture.thumbnail((side, side))
            return picture.convert("RGB")
    except OSError:
        return crop(archive, slide_id, whole_slide(slide), side)


def crop(archive: Archive, slide_id: str, region: Region, side: int) -> Image.Image:
    """A region, turned upright and `side` pixels long, from a slide that is kept open."""
    size = fitted(region.width, region.height, side)
    if not archive.slide(slide_id).has_pixels:
        return Image.fromarray(archive.regions.sketch(SlideRegion(slide_id, region), size))
    return Image.fromarray(_kept_open(archive, archive.slide(slide_id)).read_region(region, size))


def locator(archive: Archive, slide_id: str, region: Region, colour: str, side: int) -> Image.Image:
    """The whole slide with a region outlined, and ringed if it would be too small to see."""
    slide = archive.slide(slide_id)
    overview = thumbnail(archive, slide_id, side)
    return outlined(overview, (slide.width, slide.height), region, colour, side)


def _kept_open(archive: Archive, slide: SlideInfo) -> Any:
    """Opening costs more than a tile. An idle slide is dropped, and closes with its last reader."""
    key = archive.path, slide.path, slide.content_id
    with _opening[key]:
        opened, earlier = _open.get(key) or (archive.pictures.open(slide.slide_id), None)
        if earlier:
            earlier.cancel()
        dropping = threading.Timer(_IDLE_SECONDS, _open.pop, [key, None])
        dropping.daemon = True
        _open[key] = opened, dropping
        dropping.start()
    return opened
