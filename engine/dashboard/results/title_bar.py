"""The top of a page of results."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.downloads import Offer, export_menu
from engine.dashboard.navigation import go


def title_bar(
    archive: Archive, search_id: str, title: str, detail: str, downloads: Sequence[Offer]
) -> DeltaGenerator:
    """The search's name, its exports and the way to past searches. Returns room for more."""
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-title"):
        parts.heading(title, detail)
        room = st.container(width="content")
        export_menu(downloads)
        if st.button("Past searches", icon=":material/history:"):
            go(archive, "results")
        if st.button("Forget", icon=":material/delete:", help="Delete this search and its query"):
            archive.history.forget(search_id)
            go(archive, "results")
    return room
