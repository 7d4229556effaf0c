"""The names that the server answers to, and the headers that it puts on every answer."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from engine.server.refusals import refusal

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
            cause = (
                "SlideScout does not answer under this name. Use the address that it printed, "
                f"or list the name in {HOSTS_VARIABLE} and serve with --network."
            )
            app = refusal(scope, cause, 403)
            if scope["type"] == "websocket":
                app = WebSocketClose(WS_1008_POLICY_VIOLATION)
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
