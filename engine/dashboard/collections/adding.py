"""Putting a search's hits into a collection."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.dialogs import dialog
from engine.dashboard.navigation import go
from engine.figures import captions
from engine.records.regions import Hit

LAST_USED = "last-collection"


def offer_collecting(archive: Archive, opened: Hit, ranked: Sequence[tuple[int, Hit]]) -> None:
    """A button that asks which of the ranked hits to keep, beginning with the opened one."""
    if st.button("Collect", icon=":material/playlist_add:", help="Keep hits in a collection"):
        st.session_state.pop("collected", None)
        _ask(archive, opened, dict(ranked))


@dialog("Add to a collection")
def _ask(archive: Archive, opened: Hit, by_rank: dict[int, Hit]) -> None:
    if "collected" in st.session_state:
        _show_done(archive, *st.session_state["collected"])
        return
    names, last = list(archive.collections.sizes()), st.session_state.get(LAST_USED)
    with st.form("collect", border=False):
        ranks = st.pills(
            "Hits",
            list(by_rank),
            selection_mode="multi",
            format_func=lambda rank: _called(archive, rank, by_rank[rank]),
            default=[rank for rank, hit in by_rank.items() if hit is opened],
        )
        chosen = None
        if names:
            chosen = st.selectbox("Collection", names, names.index(last) if last in names else 0)
        new = st.text_input("Or a new one" if names else "Collection", placeholder="Its name")
        note = st.text_area("Note", placeholder="What to look at", height=68)
        if not st.form_submit_button("Add", type="primary"):
            return
    with parts.showing_errors():
        hits = [by_rank[rank] for rank in sorted(ranks)]
        held = archive.collections.add(new.strip() or chosen or "", hits, note or None)
        st.session_state[LAST_USED] = held.name
        st.session_state["collected"] = held.name, len(held.hits)
        st.rerun(scope="fragment")


def _called(archive: Archive, rank: int, hit: Hit) -> str:
    """The dialog covers the cards, so a number alone would not do."""
    return parts.literal(captions.joined(str(rank), archive.slide(hit.slide_id).label))


def _show_done(archive: Archive, name: str, size: int) -> None:
    parts.notice(f"{name} now holds {wording.count(size, 'hit')}.", "good")
    with st.container(horizontal=True):
        if st.button("Back to the results", type="primary"):
            st.rerun()
        if st.button("Open the collection"):
            go(archive, "collections", collection=name)
