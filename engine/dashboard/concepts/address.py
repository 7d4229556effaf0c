"""What the Concepts page shows is in its address, so that a reload or a link comes back to it."""

from typing import Literal, NoReturn

import streamlit as st

from engine.archive import Archive
from engine.dashboard.navigation import go
from engine.naming import folded
from engine.records.concepts import Concept

View = Literal["slide", "questions", "examples", "measure"]
VIEWS: dict[str, str] = {
    "slide": "On a slide",
    "questions": "Questions",
    "examples": "Examples",
    "measure": "Measure",
}
_VIEW = "concept_view"


def concept_called(archive: Archive, name: str) -> Concept | None:
    """The concept of that name, if there is one."""
    return next((one for one in archive.concepts.all() if folded(one.name) == folded(name)), None)


def open_concept(archive: Archive, name: str, view: View = "slide", **fields: str) -> NoReturn:
    """Go to one view of a concept. `fields` may name a `slide`, and an `example` on it."""
    go(archive, "concepts", concept=name, view=view, **fields)


def choose_view() -> str:
    """The row of buttons that changes the view in the address."""
    asked = st.query_params.get("view", "")
    st.session_state[_VIEW] = view = asked if asked in VIEWS else "slide"
    st.segmented_control(
        "View",
        list(VIEWS),
        format_func=VIEWS.__getitem__,
        required=True,
        label_visibility="collapsed",
        key=_VIEW,
        on_change=lambda: st.query_params.update(view=st.session_state[_VIEW]),
    )
    return view
