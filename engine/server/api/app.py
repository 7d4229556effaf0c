"""The API as an app: its routes, its description and its errors."""

from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Mount

from engine import __version__
from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.server.api import concepts, searches, slides
from engine.server.api.asking import refuse_stray_fields
from engine.server.api.replies import Fault
from engine.server.api.turns import AT_ONCE, MOST_BODY_MB, MOST_REQUESTS, Admission, Turns
from engine.server.refusals import API_ROOT, json_error

_DESCRIPTION = (
    "Image search for a pathology archive. For research and teaching, not for diagnosis.\n\n"
    "A region is `SLIDE_ID`, `SLIDE_ID@X,Y,WIDTH,HEIGHT[,ANGLE]` or a hit's `id`. "
    f"A request holds up to {MOST_BODY_MB} MB. {AT_ONCE} are worked on at once and the others "
    f"wait, up to {MOST_REQUESTS} in all."
)


def api_routes(archive: Archive) -> Mount:
    """The API for one archive, with no guard before it."""
    # This only describes the header, which the server's own guard checks.
    bearer = HTTPBearer(description="The server's token or password", auto_error=False)
    app = FastAPI(
        title="SlideScout",
        version=__version__,
        description=_DESCRIPTION,
        # FastAPI's pages of documentation load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(bearer), Depends(refuse_stray_fields), Depends(Turns().take)],
        responses={"4XX": {"model": Fault, "description": "Refused"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            SlideScoutError: _mendable,
            RequestValidationError: _malformed,
            HTTPException: _refused,
            Exception: _unforeseen,
        },
    )
    app.state.archive = archive
    for subject in (searches, concepts, slides):
        app.include_router(subject.router)
    return Mount(API_ROOT, Admission(app))


async def _mendable(request: Request, error: SlideScoutError) -> Response:
    return json_error(str(error), 400)


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    faults = dict.fromkeys(map(_field_fault, error.errors()))
    return json_error(f"{' '.join(faults)} {API_ROOT}/openapi.json lists the fields.", 400)


def _field_fault(fault: dict[str, Any]) -> str:
    place, *names = fault["loc"]
    field = names[0] if names else f"The {place}"
    if fault["type"] == "extra_forbidden":
        return f"There is no field {field!r}."
    if "Expected UploadFile" in fault["msg"]:
        return f"{field}: send the file itself, and not its name."
    return f"{field}: {fault['msg'].removesuffix('.')}."


async def _refused(request: Request, error: HTTPException) -> Response:
    message = error.detail
    if message in ("Not Found", "Method Not Allowed"):
        message = (
            f"There is no {request.method} {request.url.path}. "
            f"{API_ROOT}/openapi.json lists the routes."
        )
    return json_error(message, error.status_code, error.headers)


async def _unforeseen(request: Request, error: Exception) -> Response:
    return json_error(
        f"SlideScout met a fault of its own ({type(error).__name__}). The details are in the "
        "terminal that started it.",
        500,
    )
