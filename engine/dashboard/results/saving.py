"""Keeping a search, with its ticks and crosses, as a concept."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.concepts.address import concept_called, open_concept
from engine.dashboard.dialogs import dialog
from engine.records.searches import RegionSearch


def offer_saving(archive: Archive, search_id: str, search: RegionSearch) -> None:
    """A button that opens the dialog."""
    if st.button(
        "Save as a concept",
        icon=":material/bookmark_add:",
        help="To find and measure this tissue type on every slide",
    ):
        _ask(archive, search_id, search)


@dialog("Save as a concept")
def _ask(archive: Archive, search_id: str, search: RegionSearch) -> None:
    liked = [one.liked for one in search.pictures]
    ticks = len(search.options.like) + liked.count(True)
    crosses = len(search.options.unlike) + liked.count(False)
    with st.form("save_concept", border=False):
        name = st.text_input("What is the tissue called?", placeholder="Necrosis")
        parts.remark(f"It learns from the query and your marks: {ticks} ✓ and {crosses} ✕.")
        saved = st.form_submit_button("Save", type="primary")
    if taken := concept_called(archive, name):
        parts.notice(f"There is already a concept called {taken.name}. Choose another name, or:")
        saved = st.button("Add these examples to it")
    if saved:
        with parts.showing_errors():
            with st.spinner("Learning"):
                concept = archive.history.teach(search_id, name, new=not taken)
            open_concept(archive, concept.name)
