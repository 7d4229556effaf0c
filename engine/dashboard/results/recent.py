"""Past searches, to open again."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import drawing, parts, wording
from engine.dashboard.cards import Card, card_button
from engine.dashboard.navigation import go


def show_recent(archive: Archive, title: str, count: int, *, level: int = 2) -> bool:
    """The last searches as cards. Returns whether there were any."""
    searches = archive.history.latest(count)
    if searches:
        parts.heading(title, level=level)
        with st.grid(8, min_column_width=140):
            for number, search in enumerate(searches, 1):
                picture = search.preview and drawing.data_url(search.preview, "jpeg")
                card = Card(search.title, [wording.moment(search.searched_at)], picture or None)
                if card_button(card, f"Open past search {number}", key=search.search_id):
                    go(archive, "results", search=search.search_id)
    return bool(searches)
