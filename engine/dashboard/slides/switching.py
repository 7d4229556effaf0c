"""Moving between archives."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import archives, parts
from engine.dashboard.cards import Card, card_button
from engine.dashboard.choices import choose_folder
from engine.dashboard.dialogs import dialog
from engine.dashboard.navigation import go
from engine.folders import is_archive


@dialog("Switch archive", width="medium")
def switch_archive(current: Archive) -> None:
    """Choose among the known archives, or open or create another."""
    for token, folder in archives.known().items():
        card = Card(folder.name, [str(folder)])
        if card_button(card, f"Open archive {token}", key=token, selected=folder == current.path):
            with parts.showing_errors():
                go(archives.by_token(token), "archive")
    other = choose_folder("Another archive's folder, or a new one", key="archive_folder")
    if other is None:
        return
    with parts.showing_errors():
        exists = is_archive(other)
        if not exists and not archives.is_vacant(other):
            parts.remark("This folder is no archive. To make one, add a new name to the path.")
        elif st.button("Open it" if exists else "Create an archive here", type="primary"):
            go(archives.add(other), "archive")
