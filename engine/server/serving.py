"""Starting the dashboard's server."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import uvicorn
from starlette.types import ASGIApp

from engine.dashboard import archives
from engine.dashboard.launcher import dashboard_app
from engine.errors import SlideScoutError
from engine.server.api.app import api_routes
from engine.server.browser import opened_in_browser
from engine.server.credentials import TOKEN_FIELD, Secret, choose_secret
from engine.server.hosts import HOSTS_VARIABLE, HostGuard
from engine.server.pictures import PICTURE_ROUTES
from engine.server.sign_in import SignInGuard
from engine.server.warming import start_warming

_LOOPBACK = "127.0.0.1"
_USUAL_PORTS = range(8501, 8521)


def serve(archive: Path, *, port: int | None, open_browser: bool, network: bool = False) -> None:
    """Serve the dashboard until interrupted: to this machine, or with a password to its network."""
    secret = choose_secret(network)
    archives.set_home(archive)
    home = archives.by_token(archives.token_of(archive))
    with listen("0.0.0.0" if network else _LOOPBACK, port) as listener, ExitStack() as opening:
        port = listener.getsockname()[1]
        pages = dashboard_app([*PICTURE_ROUTES, api_routes(home)])
        app = guarded(pages, secret, network, on_sign_in=opening.close)
        # At a lower level, the log would show the token in each address.
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        url = f"http://{_LOOPBACK}:{port}"
        url += "" if secret.is_password else f"/?{TOKEN_FIELD}={secret.text}"
        print(f"SlideScout is at {url}  (Ctrl+C stops it)", file=sys.stderr, flush=True)
        for address in _network_addresses() if network else ():
            print(f"On your network: http://{address}:{port}", file=sys.stderr, flush=True)
        # As Ctrl+C does, so that the browser's opening page is deleted.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            if open_browser:
                opening.enter_context(opened_in_browser(url))
            start_warming(home)
            uvicorn.Server(config).run([listener])


def guarded(
    app: ASGIApp, secret: Secret, network: bool, on_sign_in: Callable[[], None] = lambda: None
) -> ASGIApp:
    """The app behind its guards."""
    names = []
    if network:
        machine = socket.gethostname()
        listed = os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()
        names = [machine, f"{machine}.local", *listed]
    return HostGuard(SignInGuard(app, secret, on_sign_in), names, network)


def listen(address: str, port: int | None) -> socket.socket:
    """A listening socket on that port, or on the first free one of the usual ports."""
    if port is None:
        for usual in _USUAL_PORTS:
            with suppress(OSError):
                return socket.create_server((address, usual))
    if not 0 <= (port or 0) <= 65535:
        raise SlideScoutError(f"There is no port {port}. Give --port a number up to 65535.")
    try:
        return socket.create_server((address, port or 0))
    except OSError as error:
        raise SlideScoutError(
            f"Port {port} is in use or closed to you. Give another with --port, or leave it out."
        ) from error


def _network_addresses() -> list[str]:
    return [
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET and not entry.address.startswith("127.")
    ]
