"""The dashboard as an app that a web server can run."""

import runpy
from collections.abc import Callable, Sequence

import streamlit as st
from starlette.routing import BaseRoute
from starlette.types import ASGIApp
from streamlit.web.bootstrap import load_config_options

from engine.dashboard.frame import show_fault
from engine.dashboard.routes import VIEWER_FILES
from engine.dashboard.theme import THEME
from engine.limits import MAX_UPLOAD_MB
from engine.locations import app_folder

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


def dashboard_app(routes: Sequence[BaseRoute]) -> ASGIApp:
    """The pages, with `routes` beside them and no guard before them."""
    # Given a script in place of a function, Streamlit would run a deep link's page without it.
    main: Callable[[], None] = runpy.run_path(str(app_folder() / "app.py"))["main"]
    app = st.App(main, routes=[*routes, VIEWER_FILES], on_script_error=show_fault)
    load_config_options(_OPTIONS | THEME)
    return app
