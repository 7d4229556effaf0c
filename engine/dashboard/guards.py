"""Who may reach the dashboard. Both guards stand before every route and the WebSocket."""

import asyncio
import ipaddress
import secrets
from collections.abc import Collection
from importlib import resources
from string import Template
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

HOSTS_VARIABLE = "SLIDESCOUT_HOSTS"

_RESPONSE_HEADERS = {
    # The browser itself then refuses to load anything from elsewhere, whatever a label holds.
    "Content-Security-Policy": (
        "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_LONGEST_FORM = 4096
_SECONDS_AFTER_WRONG_PASSWORD = 1.0


class HostGuard:
    """Refuses requests made under a foreign name, or by another site's page.

    A web page can point a name of its own at this machine, but not a bare address, so on a
    network any address is accepted beside `names`.
    """

    def __init__(self, app: ASGIApp, names: Collection[str], any_address: bool) -> None:
        self._app = app
        self._names = {"localhost", *(name.lower() for name in names)}
        self._any_address = any_address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and not self._admits(Headers(scope=scope)):
            refusal = (
                "SlideScout does not answer under this name. Use the address that it printed, "
                f"or list the name in {HOSTS_VARIABLE} and serve with --network."
            )
            app = _refusing(scope, PlainTextResponse(refusal, 403))
        await app(scope, receive, send_with_headers)

    def _admits(self, headers: Headers) -> bool:
        host, origin = headers.get("host", ""), headers.get("origin")
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return False
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return (
                name in self._names or ipaddress.ip_address(name).is_loopback or self._any_address
            )
        except ValueError:
            return False


class PasswordGuard:
    """Shows a sign-in form, at any address, until the browser holds this run's cookie."""

    def __init__(self, app: ASGIApp, password: str) -> None:
        self._app = app
        self._password = password.encode()
        # Cookies are shared between ports, so two dashboards on one machine need two names.
        self._cookie = f"slidescout_{secrets.token_hex(4)}"
        self._token = secrets.token_urlsafe(32)
        self._one_attempt_at_a_time = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and not self._is_signed_in(HTTPConnection(scope)):
            if scope.get("method") == "POST":
                app = await self._sign_in(Request(scope, receive))
            else:
                app = _refusing(scope, _sign_in_form())
        await app(scope, receive, send)

    def _is_signed_in(self, connection: HTTPConnection) -> bool:
        offered = connection.cookies.get(self._cookie, "")
        return secrets.compare_digest(offered.encode(), self._token.encode())

    async def _sign_in(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LONGEST_FORM:
                return _sign_in_form("That is too long for a password.")
        offered = parse_qs(body.decode(errors="replace")).get("password", [""])[0]
        async with self._one_attempt_at_a_time:
            if not secrets.compare_digest(offered.encode(), self._password):
                await asyncio.sleep(_SECONDS_AFTER_WRONG_PASSWORD)
                return _sign_in_form("That is not the password.")
        # A bare query is relative to the page that was asked for, so deep links survive.
        response = RedirectResponse(f"?{request.url.query}", 303)
        response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
        return response


def _refusing(scope: Scope, response: Response) -> ASGIApp:
    return response if scope["type"] == "http" else WebSocketClose(1008)


def _sign_in_form(problem: str = "") -> Response:
    page = resources.files(__package__).joinpath("static/sign_in.html").read_text("utf-8")
    return HTMLResponse(Template(page).substitute(problem=problem), 401)
