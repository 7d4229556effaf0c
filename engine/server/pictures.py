"""Tiles and other pictures, served on the app's own port. Only a slide's tissue is ever read."""

import json
import math
from collections.abc import Callable

from PIL import Image
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from engine.archive import Archive
from engine.dashboard import archives, drawing
from engine.dashboard.concepts.overlay import tinted_thumbnail
from engine.dashboard.urls import TILE_SIZE
from engine.errors import SlideScoutError
from engine.figures.drawing import encoded, outline_colour
from engine.geometry import Region

_SIDES = range(16, 2049)
# By cookie, so that the browser has no picture to show once it has signed out.
_CACHED = {"Cache-Control": "private, max-age=3600", "Vary": "Cookie"}


def _tile(archive: Archive, query: QueryParams) -> Image.Image:
    slide = archive.slide(query["slide"])
    level, column, row = (int(query[name]) for name in ("level", "column", "row"))
    if not 0 <= level <= max(slide.width, slide.height).bit_length():
        raise ValueError("no such level")
    side = TILE_SIZE << level
    if not (0 <= column * side < slide.width and 0 <= row * side < slide.height):
        raise ValueError("no such tile")
    square = Region((column + 0.5) * side, (row + 0.5) * side, side, side)
    return drawing.crop(archive, slide.slide_id, square, TILE_SIZE)


def _thumbnail(archive: Archive, query: QueryParams) -> Image.Image:
    return drawing.thumbnail(archive, query["slide"], _side(query))


def _crop(archive: Archive, query: QueryParams) -> Image.Image:
    return drawing.crop(archive, query["slide"], _region(query), _side(query))


def _locator(archive: Archive, query: QueryParams) -> Image.Image:
    colour = outline_colour(query["same"] == "1")
    return drawing.locator(archive, query["slide"], _region(query), colour, _side(query))


def _concept(archive: Archive, query: QueryParams) -> Image.Image:
    return tinted_thumbnail(archive, query["name"], query["slide"], _side(query))


def _query(archive: Archive, query: QueryParams) -> Image.Image:
    return Image.fromarray(archive.history.query_image(query["search"]))


def _side(query: QueryParams) -> int:
    side = int(query["side"])
    if side not in _SIDES:
        raise ValueError("no such size")
    return side


def _region(query: QueryParams) -> Region:
    x, y, width, height, angle, mirrored = values = [float(v) for v in json.loads(query["region"])]
    if not all(map(math.isfinite, values)) or min(width, height) <= 0:
        raise ValueError("no such region")
    return Region(x, y, width, height, angle, bool(mirrored))


def _route(kind: str, draw: Callable[[Archive, QueryParams], Image.Image]) -> Route:
    def respond(request: Request) -> Response:
        try:
            picture = draw(archives.by_token(request.path_params["archive"]), request.query_params)
        except SlideScoutError as error:
            return PlainTextResponse(str(error), 404)
        except (KeyError, ValueError, TypeError, OverflowError):
            return PlainTextResponse(f"That is not the address of a {kind}.", 400)
        return Response(encoded(picture, "JPEG"), headers=_CACHED, media_type="image/jpeg")

    return Route(f"/pictures/{{archive}}/{kind}", respond)


PICTURE_ROUTES = [
    _route("tile", _tile),
    _route("thumbnail", _thumbnail),
    _route("crop", _crop),
    _route("locator", _locator),
    _route("concept", _concept),
    _route("query", _query),
]
