"""Starting the dashboard's server."""

import getpass
import os
import runpy
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import streamlit as st
import uvicorn
from starlette.types import ASGIApp
from streamlit.web.bootstrap import load_config_options

from engine.dashboard import archives
from engine.dashboard.frame import show_fault
from engine.dashboard.guards import HOSTS_VARIABLE, HostGuard, PasswordGuard
from engine.dashboard.routes import ROUTES
from engine.dashboard.theme import THEME
from engine.errors import SlideScoutError
from engine.limits import MAX_UPLOAD_MB
from engine.locations import app_folder

PASSWORD_VARIABLE = "SLIDESCOUT_PASSWORD"

_LOOPBACK = "127.0.0.1"
_USUAL_PORTS = range(8501, 8521)
_SHORTEST_PASSWORD = 8
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    # A full collection after every rerun is slow once a large catalog is in memory.
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": MAX_UPLOAD_MB,
}


def serve(archive: Path, *, port: int | None, open_browser: bool, network: bool = False) -> None:
    """Serve the dashboard until interrupted: to this machine, or with a password to its network."""
    password = _password() if network else os.environ.get(PASSWORD_VARIABLE)
    archives.set_home(archive)
    with listen("0.0.0.0" if network else _LOOPBACK, port) as listener:
        port = listener.getsockname()[1]
        app = guarded(_streamlit_app(), password=password, network=network)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        url = f"http://{_LOOPBACK}:{port}"
        print(f"SlideScout is at {url}  (Ctrl+C stops it)", file=sys.stderr, flush=True)
        for address in _network_addresses() if network else ():
            print(f"On your network: http://{address}:{port}", file=sys.stderr, flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def guarded(app: ASGIApp, *, password: str | None, network: bool) -> ASGIApp:
    """The app behind its guards."""
    names = []
    if network:
        machine = socket.gethostname()
        listed = os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()
        names = [machine, f"{machine}.local", *listed]
    return HostGuard(PasswordGuard(app, password) if password else app, names, network)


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


def _streamlit_app() -> ASGIApp:
    # Given a script in place of a function, Streamlit would run a deep link's page without it.
    main: Callable[[], None] = runpy.run_path(str(app_folder() / "app.py"))["main"]
    app = st.App(main, routes=ROUTES, on_script_error=show_fault)
    load_config_options(_OPTIONS | THEME)
    return app


def _password() -> str:
    password = os.environ.get(PASSWORD_VARIABLE, "")
    if not password and sys.stdin.isatty():
        password = getpass.getpass("Choose a password for the dashboard: ")
    if len(password) < _SHORTEST_PASSWORD:
        raise SlideScoutError(
            f"Serving to the network takes a password of {_SHORTEST_PASSWORD} characters or more. "
            f"Set {PASSWORD_VARIABLE}, or start from a terminal to be asked for one."
        )
    return password


def _network_addresses() -> list[str]:
    return [
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET and not entry.address.startswith("127.")
    ]
