"""A collection's hits as cards with their notes, and what can be done with the whole."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from engine.archive import Archive
from engine.dashboard import paging, parts, reach, viewer, wording
from engine.dashboard.cards import Card, card_button
from engine.dashboard.collections.adding import LAST_USED
from engine.dashboard.dialogs import dialog
from engine.dashboard.downloads import export_menu
from engine.dashboard.navigation import go
from engine.dashboard.parts import key_of
from engine.dashboard.results.exports import HitFiles
from engine.dashboard.search.asking import find_from_slide
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.figures.drawing import outline_colour
from engine.records.lists import HitList
from engine.records.regions import Hit, RegionOptions

_PAGE = 24
_ADDRESS, _TROUBLE = "collection", "collection-trouble"


def show_collections(archive: Archive, names: Sequence[str]) -> None:
    """The collection that the address names, or else the one last used."""
    wanted = st.query_params.get(_ADDRESS) or st.session_state.get(LAST_USED)
    name = next((one for one in names if one == wanted), names[0])
    held = archive.collections.get(name)
    st.session_state[LAST_USED] = st.query_params[_ADDRESS] = name
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-title"):
        parts.heading(name, wording.count(len(held.hits), "hit"))
        if len(names) > 1:
            with st.popover("Others", icon=":material/folder_open:", key=f"others-{key_of(name)}"):
                for other in (one for one in names if one != name):
                    if st.button(parts.literal(other), type="tertiary", key=f"to-{key_of(other)}"):
                        go(archive, "collections", collection=other)
        export_menu(HitFiles(archive, held, lambda: archive.collections.get(name)).offers())
        _offer_renaming(archive, name)
        with st.popover("Delete", icon=":material/delete:", key=f"delete-{key_of(name)}"):
            parts.remark("Its notes go too. The slides stay.")
            _button("Delete the collection", partial(archive.collections.remove, name), "remove")
    with st.container():
        if trouble := st.session_state.pop(_TROUBLE, None):
            parts.notice(trouble, "error")
    start = paging.page_start(len(held.hits), _PAGE, key=f"collection-{key_of(name)}")
    with st.grid(5, min_column_width=220):
        for rank, hit in enumerate(held.hits[start : start + _PAGE], start + 1):
            with st.container(gap="xxsmall"):
                _show_hit(archive, held, rank, hit)


def _offer_renaming(archive: Archive, name: str) -> None:
    with (
        st.popover("Rename", icon=":material/edit:", key=f"rename-{key_of(name)}"),
        st.form(f"renaming-{key_of(name)}", border=False),
        parts.showing_errors(),
    ):
        new_name = st.text_input("Name", name)
        if st.form_submit_button("Rename", type="primary"):
            go(archive, "collections", collection=archive.collections.rename(name, new_name).name)


def _show_hit(archive: Archive, held: HitList, rank: int, hit: Hit) -> None:
    slide, collections, note = archive.slide(hit.slide_id), archive.collections, held.remark(rank)
    card = Card(
        slide.label or captions.NO_LABEL,
        [captions.joined(slide.slide_id, wording.origin_of(slide))],
        tag=str(rank),
        tag_colour=outline_colour(False),
        generated=slide.generated,
    )
    card = reach.hit_card(card, archive, slide, hit.region)
    key = key_of(f"{held.name} {hit.id}")
    if card_button(card, f"Open hit {rank}", key=f"collected-{key}"):
        _show_on_slide(archive, hit)
    # Keyed by the note too, so that a colleague's change shows.
    field = f"note-{key}-{hash(note)}"
    st.text_area(
        f"Note on hit {rank}",
        note,
        key=field,
        height=68,
        placeholder="Add a note",
        label_visibility="collapsed",
        on_change=_attempt,
        args=(lambda: collections.set_note(held.name, hit, st.session_state[field]),),
    )
    with st.container(horizontal=True, wrap=False, gap="xxsmall"):
        for label, to in (("Earlier", rank - 1), ("Later", rank + 1)):
            move = partial(collections.move, held.name, hit, to)
            _button(label, move, f"{label}-{key}", disabled=not 1 <= to <= len(held.hits))
        _button("Take out", partial(collections.drop, held.name, hit), f"drop-{key}")


@dialog("On its slide", width="large")
def _show_on_slide(archive: Archive, hit: Hit) -> None:
    slide = archive.slide(hit.slide_id)
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.slide_heading(slide, captions.extent(hit.region, slide.mpp))
        onward = st.button(
            "Search from here",
            icon=":material/search:",
            type="primary",
            help="Find tissue like this hit in other patients",
        )
    with st.container(), parts.showing_errors():
        if onward:
            find_from_slide(archive, hit.place, RegionOptions(), others_only=True)
    outline = viewer.Outline(hit.region, outline_colour(False))
    viewer.show_slide(archive, slide, key="collected", outlines=[outline], focus=hit.region)


def _button(label: str, change: Callable[[], None], key: str, disabled: bool = False) -> None:
    st.button(label, key=key, width="stretch", disabled=disabled, on_click=_attempt, args=(change,))


def _attempt(change: Callable[[], None]) -> None:
    """A callback runs before the page is drawn, so its error is kept for the page."""
    try:
        change()
    except SlideScoutError as error:
        st.session_state[_TROUBLE] = str(error)
