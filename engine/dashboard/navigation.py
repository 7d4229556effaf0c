"""Which archive a visitor is in, and moving between pages."""

from pathlib import Path
from typing import Literal, NoReturn

import streamlit as st

from engine.archive import Archive
from engine.dashboard import archives, parts
from engine.errors import SlideScoutError
from engine.locations import app_folder

PageName = Literal[
    "search",
    "results",
    "concepts",
    "collections",
    "archive",
    "memory_bank",
    "audit",
    "metrics",
    "calibration",
    "reader_study",
]

_ARCHIVE = "archive"


def page_path(name: PageName) -> Path:
    """A page's script."""
    return app_folder() / "pages" / f"{name}.py"


def current_archive() -> Archive:
    """The archive that the address names, or else the one this visitor was last in."""
    home = archives.home()
    if home is None:
        parts.notice("Start the dashboard with `python run.py` or `slidescout serve`.", "error")
        st.stop()
    home_token = archives.token_of(home.path)
    token = st.query_params.get(_ARCHIVE) or st.session_state.get(_ARCHIVE, home_token)
    try:
        archive = archives.by_token(token)
    except SlideScoutError as error:
        parts.notice(str(error), "error")
        st.stop()
    st.session_state[_ARCHIVE] = token
    if token != home_token and _ARCHIVE not in st.query_params:
        st.query_params[_ARCHIVE] = token  # So that a reload stays in this archive.
    return archive


def go(archive: Archive, page: PageName, **fields: str) -> NoReturn:
    """Open a page of an archive, with `fields` in its address."""
    address = {_ARCHIVE: archives.token_of(archive.path), **fields}
    st.switch_page(page_path(page), query_params=address)
