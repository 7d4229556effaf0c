"""Hits as cards, by patient, and the examples that were marked among them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, theme
from engine.dashboard.cards import Card, card_button, show_card
from engine.dashboard.results import steering
from engine.dashboard.results.grouping import RankedHit, by_patient, in_full_rows, marks_of
from engine.figures import captions
from engine.figures.captions import BY_LABEL
from engine.figures.drawing import data_url, outline_colour
from engine.records.regions import SlideRegion
from engine.records.searches import RegionSearch

COLUMNS, CARD_WIDTH = 3, 150

MARK_ICONS = {True: ":material/check:", False: ":material/close:"}
MARK_COLOURS = {True: theme.QUERY, False: "#ff8a8a"}


def show_examples(archive: Archive, search_id: str, search: RegionSearch) -> None:
    """The ticked and crossed regions and pictures, each with a button that unmarks it."""
    marks = marks_of(search.options)
    if not (marks or search.pictures):
        return
    with st.grid(7, min_column_width=72, gap="xsmall", key="ss-examples"):
        for place, liked in marks:
            unmark = partial(steering.ask_for, search_id, steering.marking(place, None))
            _show_example(place_card(archive, place), liked, parts.key_of(place.id), unmark)
        for picture in search.pictures:
            card = Card(picture.title, picture=data_url(picture.preview, "jpeg"))
            drop = partial(archive.history.drop_picture, search_id, picture.key)
            unmark = partial(steering.ask_to, search_id, drop)
            _show_example(card, picture.liked, picture.key, unmark)


def place_card(archive: Archive, place: SlideRegion) -> Card:
    """A place as it was drawn, under its slide's diagnosis."""
    slide = archive.slide(place.slide_id)
    card = reach.with_region(Card(slide.label or slide.slide_id), archive, slide, place.region)
    # With no inset, the picture is of the whole slide.
    return replace(card, inset=None, shape=place if card.inset else None)


def _with_mark(card: Card, liked: bool) -> Card:
    """The card with a tick or a cross."""
    return replace(card, tag="✓" if liked else "✕", tag_colour=MARK_COLOURS[liked])


def _show_example(card: Card, liked: bool, key: str, unmark: Callable[[], None]) -> None:
    with st.container(gap=None):
        show_card(_with_mark(card, liked))
        st.button("Unmark", key=f"unmark-{key}", type="tertiary", width="stretch", on_click=unmark)


def show_patients(
    archive: Archive,
    search_id: str,
    hits: Sequence[RankedHit],
    opened: RankedHit | None,
    offer_more: bool,
    marker: steering.Marker,
) -> None:
    """Each patient's hits together, in the order of their best."""
    grid = st.grid(COLUMNS, min_column_width=CARD_WIDTH)
    for own in in_full_rows(by_patient(hits), COLUMNS):
        slide, span = own[0].slide, min(len(own), COLUMNS)
        key = parts.key_of(own[0].hit.id)
        with grid.cell(column_span=span), st.container(gap="xxsmall"):
            with st.container(
                horizontal=True, wrap=False, vertical_alignment="center", key=f"ss-patient-{key}"
            ):
                parts.remark(f"Patient {slide.patient}" if slide.patient else slide.slide_id)
                if offer_more:
                    whom = "patient" if slide.patient else "slide"
                    st.button(
                        f"More from this {whom}" if span > 1 else "More",
                        key=f"more-{key}",
                        help=None if span > 1 else f"More from this {whom}",
                        type="tertiary",
                        on_click=steering.ask_for,
                        args=(search_id, steering.of_patient(slide)),
                    )
            with st.grid(span, min_column_width=CARD_WIDTH):
                for one in own:
                    with st.container(gap="xxsmall"):
                        show_hit_card(archive, one, opened)
                        _show_marks(marker, one)


def show_hit_card(archive: Archive, one: RankedHit, opened: RankedHit | None) -> None:
    """A card that opens the hit in the viewer."""
    hit, slide = one.hit, one.slide
    kind = "Same" if hit.same_tissue else "Likely" if hit.unchecked else None
    card = Card(
        title=slide.label or captions.NO_LABEL,
        lines=[slide.slide_id, one.measures, BY_LABEL if hit.by_label else ""],
        tag=captions.joined(str(one.rank), kind, "weak" if hit.weak else None),
        tag_colour=outline_colour(hit.same_tissue),
        generated=slide.generated,
    )
    card = reach.hit_card(card, archive, slide, hit.region, hit.same_tissue)
    if card_button(card, f"Open hit {one.rank}", key=f"hit-{one.rank}", selected=one is opened):
        st.query_params["hit"] = str(one.rank)
        st.rerun()


def _show_marks(marker: steering.Marker, one: RankedHit) -> None:
    # Keyed by place, so that a late click cannot mark the hit that has taken this one's rank.
    key = parts.key_of(one.hit.id)
    with st.container(horizontal=True, wrap=False, gap="xxsmall", key=f"ss-marking-{key}"):
        for liked, words in ((True, "More like"), (False, "Less like")):
            st.button(
                f"{words} hit {one.rank}",
                icon=MARK_ICONS[liked],
                key=f"{'tick' if liked else 'cross'}-{key}",
                width="stretch",
                type="primary" if marker.given.get(one.hit.id) is liked else "secondary",
                on_click=marker.mark,
                args=(one.hit.place, liked),
            )
