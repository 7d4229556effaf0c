"""Adding an example to an open search: a region of any slide, or a picture."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, viewer
from engine.dashboard.choices import choose_slide
from engine.dashboard.results import steering
from engine.dashboard.results.hit_list import MARK_ICONS

_DRAW, _UPLOAD = "Draw on a slide", "Upload a picture"
_OPEN = "adding_example_to"


def offer_example(archive: Archive, search_id: str) -> None:
    """A button that opens the dialog."""
    if st.button(
        "Add an example",
        icon=":material/add:",
        type="tertiary",
        help="Rank by a shape that you draw on any slide, or by a picture, too",
    ):
        st.session_state[_OPEN] = search_id
    if st.session_state.get(_OPEN) == search_id:
        _ask(archive, search_id)


def _close() -> None:
    st.session_state.pop(_OPEN, None)


# Every run of the page opens it again, so it outlasts the end of a job by itself.
@st.dialog("Add an example", width="large", on_dismiss=_close)  # noqa: TID251
def _ask(archive: Archive, search_id: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        way = parts.view_switch([_DRAW, _UPLOAD], key="example-way")
        st.space("stretch")
        buttons = st.container(horizontal=True, width="content")
    add = None
    with parts.showing_errors():
        add = _drawn(archive, search_id) if way == _DRAW else _uploaded(archive, search_id)
    for liked, label in ((True, "Like this"), (False, "Not like this")):
        kind: Literal["primary", "secondary"] = "primary" if liked else "secondary"
        if buttons.button(label, icon=MARK_ICONS[liked], type=kind, disabled=not add) and add:
            add(liked)
            _close()
            st.rerun()


def _drawn(archive: Archive, search_id: str) -> Callable[[bool], None] | None:
    slide = choose_slide([one for one in archive.slides() if one.width], key="example_slide")
    if reach.warn_if_unreadable(archive, slide):
        return None
    sketch = viewer.draw_shape(archive, slide, key="example", height="calc(100dvh - 330px)")
    if (place := sketch.place) is None:
        return None

    def add(liked: bool) -> None:
        steering.ask_for(search_id, steering.marking(place, liked))
        sketch.steps.append(None)  # Undo brings it back, should it be refused.

    return add


def _uploaded(archive: Archive, search_id: str) -> Callable[[bool], None] | None:
    upload = st.file_uploader("A screenshot, a crop or a photo, at about the query's magnification")
    if upload is None:
        return None
    image = archive.exchange.read_image(upload.getvalue(), upload.name)
    st.image(image, width=320)
    add = partial(archive.history.add_picture, search_id, upload.name, image)
    return lambda liked: steering.ask_to(search_id, partial(add, liked))
