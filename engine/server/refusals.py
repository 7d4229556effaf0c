"""How the server says no: in JSON to the API's callers, and in plain text to anyone else."""

from collections.abc import Mapping

from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Scope

from engine.notes import Note

API_ROOT = "/api/v1"


def is_for_api(scope: Scope) -> bool:
    """Whether a request is addressed to the API."""
    return bool(scope["path"].startswith(f"{API_ROOT}/"))


def json_error(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    """The one shape of the API's errors."""
    note = Note(message)
    fields = {"error": note, "cause": note.cause, "remedy": note.remedy and note.remedy.name}
    return JSONResponse(fields, status, headers)


def refusal(
    scope: Scope, message: str, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    """A guard's answer, in the form that the caller can read."""
    if is_for_api(scope):
        return json_error(message, status, headers)
    return PlainTextResponse(message, status, headers)
