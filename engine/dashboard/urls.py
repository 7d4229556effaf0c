"""The addresses of the pictures that `engine.server.pictures` serves."""

import json
from dataclasses import astuple
from urllib.parse import urlencode

from engine.archive import Archive
from engine.dashboard.archives import token_of
from engine.geometry import Region
from engine.naming import short_digest
from engine.records.concepts import Concept
from engine.records.slides import SlideInfo

TILE_SIZE = 512


def tiles(archive: Archive, slide: SlideInfo) -> str:
    """The slide's tiles, once `level`, `column` and `row` are added."""
    return _slide_url(archive, slide, "tile")


def thumbnail(archive: Archive, slide: SlideInfo, side: int = 2048) -> str:
    """The whole slide, at most `side` pixels long."""
    return _slide_url(archive, slide, "thumbnail", side=side)


def crop(archive: Archive, slide: SlideInfo, region: Region, side: int = 448) -> str:
    """A region, turned upright and `side` pixels long."""
    return _slide_url(archive, slide, "crop", region=_packed(region), side=side)


def locator(
    archive: Archive, slide: SlideInfo, region: Region, same_tissue: bool, side: int = 200
) -> str:
    """The whole slide with a region outlined."""
    return _slide_url(
        archive, slide, "locator", region=_packed(region), same=int(same_tissue), side=side
    )


def concept_thumbnail(archive: Archive, slide: SlideInfo, concept: Concept, estimate: bool) -> str:
    """The whole slide with a concept on it."""
    state = f"{concept.version} {concept.colour} {estimate}"  # For the browser's cache.
    return _slide_url(archive, slide, "concept", name=concept.name, state=state, side=320)


def query_image(archive: Archive, search_id: str) -> str:
    """The query of a past search."""
    return f"/pictures/{token_of(archive.path)}/query?{urlencode({'search': search_id})}"


def _slide_url(archive: Archive, slide: SlideInfo, kind: str, **fields: object) -> str:
    # For the browser's cache: an id may pass to another slide or scene, or a file be read anew.
    content = short_digest(f"{slide.content_id} {slide.width} {slide.height}".encode())
    query = urlencode({"slide": slide.slide_id, "content": content, **fields})
    return f"/pictures/{token_of(archive.path)}/{kind}?{query}"


def _packed(region: Region) -> str:
    return json.dumps([round(float(value), 2) for value in astuple(region)], separators=(",", ":"))
