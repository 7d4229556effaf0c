"""Removing slides, after asking."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.dialogs import dialog
from engine.dashboard.navigation import go

_NOTES = "removal_notes"


def show_removal_notes() -> None:
    """What follows from the removal that was just made."""
    for note in st.session_state.pop(_NOTES, ()):
        parts.notice(note, "warning")


@dialog("Remove from the archive?")
def confirm_removal(archive: Archive, slide_ids: Sequence[str]) -> None:
    """Name the slides and what goes with them."""
    parts.bullet_list(slide_ids)
    st.write(
        "Labels go too, with every past search and reader-study case that shows a removed slide. "
        "Uploaded copies are deleted; your own files stay where they are."
    )
    if st.button(f"Remove {wording.count(len(slide_ids), 'slide')}", type="primary"):
        with parts.showing_errors():
            st.session_state[_NOTES] = archive.remove(slide_ids)
            go(archive, "archive")
