"""Past searches, to open again."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.cards import Card, card_button
from engine.dashboard.navigation import go
from engine.dashboard.paging import page_start
from engine.figures.drawing import data_url
from engine.records.searches import SearchSummary

_RECENT = 8
_A_PAGE = 24


def show_recent(archive: Archive) -> None:
    """A row of the last searches."""
    if searches := archive.history.latest(_RECENT):
        parts.heading("Recent searches", level=2)
        _show_cards(archive, searches, 0)


def show_past(archive: Archive) -> bool:
    """Every search, a page at a time. Returns whether there were any."""
    count = archive.history.count()
    if count:
        parts.heading("Past searches", f"{count:,}, newest first")
        cards = st.container()
        skip = page_start(count, _A_PAGE, key="searches")
        with cards:
            _show_cards(archive, archive.history.latest(_A_PAGE, skip), skip)
    return bool(count)


def _show_cards(archive: Archive, searches: Sequence[SearchSummary], skip: int) -> None:
    with st.grid(8, min_column_width=140):
        for number, search in enumerate(searches, skip + 1):
            picture = search.preview and data_url(search.preview, "jpeg")
            card = Card(search.title, [wording.moment(search.searched_at)], picture or None)
            if card_button(card, f"Open past search {number}", key=search.search_id):
                go(archive, "results", search=search.search_id)
