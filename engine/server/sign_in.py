"""Signing in and out. This guard stands before every route and the WebSocket."""

from collections.abc import Callable
from importlib import resources
from string import Template
from urllib.parse import parse_qs, quote, urlencode

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from engine.dashboard.routes import SIGN_OUT
from engine.server.credentials import TOKEN_FIELD, Secret
from engine.server.refusals import is_for_api, refusal
from engine.server.sessions import Session

_LONGEST_FORM = 4096
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_WHERE_THE_TOKEN_IS = (
    "Open the address that SlideScout printed in the terminal when it started, or paste it here."
)


class SignInGuard:
    """Admits a session's cookie, or the secret as a bearer. Anyone else is asked to sign in."""

    def __init__(self, app: ASGIApp, secret: Secret, on_sign_in: Callable[[], None]) -> None:
        self._app, self._secret, self._on_sign_in = app, secret, on_sign_in
        self._sessions: dict[str, Session] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        session = self._sessions.get(connection.cookies.get(_cookie_name(connection), ""))
        if scope["type"] == "http":
            app = await self._answer(Request(scope, receive), session)
            await app(scope, receive, send)
        elif session:
            await session.stream(self._app, scope, receive, send)
        elif await self._bears_secret(connection):
            await self._app(scope, receive, send)
        else:
            await WebSocketClose(WS_1008_POLICY_VIOLATION)(scope, receive, send)

    async def _answer(self, request: Request, session: Session | None) -> ASGIApp:
        for_api = is_for_api(request.scope)
        posted = request.method == "POST" and not for_api
        if posted and request.scope["path"] == SIGN_OUT:
            return self._sign_out(request, session)
        # A form may have been left open in one tab while another signed in.
        by_form = posted and "urlencoded" in request.headers.get("content-type", "")
        by_address = request.method == "GET" and TOKEN_FIELD in request.query_params
        if session:
            return _same_page(request) if by_form or by_address else self._app
        if await self._bears_secret(request):
            return self._app
        if by_form:
            return await self._sign_in_by_form(request)
        if by_address and not self._secret.is_password:
            return await self._sign_in(request, request.query_params[TOKEN_FIELD])
        if for_api and (request.method != "GET" or "authorization" in request.headers):
            # Java asks for text/html by default.
            cause = f"Send the {self._secret.noun} in an Authorization: Bearer header."
            if "authorization" in request.headers:
                cause = f"That is not the {self._secret.noun}. {cause}"
            return refusal(request.scope, cause, 401, _CHALLENGE)
        if "text/html" in request.headers.get("accept", ""):
            return self._form()
        cause = (
            "You are not signed in. Reload the page, or from a script send the "
            f"{self._secret.noun} in an Authorization: Bearer header."
        )
        return refusal(request.scope, cause, 401, _CHALLENGE)

    async def _bears_secret(self, connection: HTTPConnection) -> bool:
        scheme, _, offered = connection.headers.get("authorization", "").partition(" ")
        # Headers come decoded as Latin-1, so this gives back the bytes that were sent.
        return scheme.lower() == "bearer" and await self._secret.matches(offered.encode("latin-1"))

    async def _sign_in_by_form(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LONGEST_FORM:
                return self._form(f"That is too long for a {self._secret.noun}.")
        offered = parse_qs(body.decode(errors="replace")).get("password", [""])[0]
        if not self._secret.is_password:
            offered = offered.rpartition(f"{TOKEN_FIELD}=")[2].strip()
        return await self._sign_in(request, offered)

    async def _sign_in(self, request: Request, offered: str) -> Response:
        if not await self._secret.matches(offered.encode()):
            why = "" if self._secret.is_password else " There is a new one at every start."
            return self._form(f"That is not the {self._secret.noun}.{why}")
        session = Session()
        self._sessions[session.key] = session
        self._on_sign_in()
        response = _same_page(request)
        secure = request.url.scheme == "https"
        response.set_cookie(_cookie_name(request), session.key, secure=secure, httponly=True)
        return response

    def _sign_out(self, request: Request, session: Session | None) -> Response:
        if session:
            self._sessions.pop(session.key).ended.set()
        response = RedirectResponse("/", 303, {"Clear-Site-Data": '"cache"'})
        response.delete_cookie(_cookie_name(request))
        return response

    def _form(self, problem: str = "") -> Response:
        page = resources.files(__package__).joinpath("sign_in.html").read_text("utf-8")
        filled = Template(page).substitute(
            advice="" if self._secret.is_password else _WHERE_THE_TOKEN_IS,
            label="Password" if self._secret.is_password else "Address or token",
            autocomplete="current-password" if self._secret.is_password else "one-time-code",
            problem=problem,
        )
        return HTMLResponse(filled, 401, _CHALLENGE)


def _cookie_name(connection: HTTPConnection) -> str:
    """Browsers keep one cookie a name for all of a host's ports, so the name holds the port."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"slidescout_{port}" if port.isascii() and port.isdigit() else "slidescout"


def _same_page(request: Request) -> Response:
    """Back to the address that was asked for, less any token, so that deep links survive."""
    fields = [field for field in request.query_params.multi_items() if field[0] != TOKEN_FIELD]
    # Two slashes in front would name another host.
    path = quote("/" + request.scope["path"].lstrip("/"))
    return RedirectResponse(f"{path}?{urlencode(fields)}" if fields else path, 303)
