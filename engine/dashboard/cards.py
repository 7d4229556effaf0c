"""Pictures with a few lines of text, to look at or to click."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import streamlit as st

from engine.dashboard.layers import outline_picture
from engine.dashboard.parts import generated_tag
from engine.figures.captions import scale_bar
from engine.records.regions import SlideRegion


@dataclass(frozen=True)
class Card:
    """A picture over a few lines of text. `inset` is a second picture in its corner.

    `microns` is the width of the picture's frame, for a scale bar: see `frame_microns`.
    `shape` is the place that the picture shows, whose outline is drawn on it if it has one.
    """

    title: str
    lines: Sequence[str] = ()
    picture: str | None = None
    inset: str | None = None
    tag: str = ""
    tag_colour: str = "#ffffff"
    generated: bool = False
    microns: float | None = None
    shape: SlideRegion | None = None


def frame_microns(width: float, height: float, mpp: float | None) -> float | None:
    """The width of a card's frame, once a picture of that size and scale is fitted into it."""
    return mpp and mpp * max(width, height * 4 / 3)


def small_picture(url: str) -> None:
    """A thumbnail for the start of a row."""
    st.html(f'<img class="ss-small" src="{escape(url)}" alt="" loading="lazy">', width=80)


def show_card(card: Card) -> None:
    """A card that is only to look at."""
    st.html(_card_html(card, selected=False))


def card_button(card: Card, label: str, *, key: str, selected: bool = False) -> bool:
    """A card that can be clicked. `label` is for screen readers, and holds no text of users'."""
    with st.container(key=f"ss-card-{key}", gap=None):
        st.html(_card_html(card, selected))
        return st.button(label, key=key)


def _card_html(card: Card, selected: bool) -> str:
    tags = generated_tag(card.generated)
    if card.tag:
        style = f"background: {escape(card.tag_colour)}"
        tags = f'<span class="ss-tag" style="{style}">{escape(card.tag)}</span>{tags}'
    outline = card.shape and card.shape.outline and outline_picture(card.shape)
    layers = ("ss-picture", card.picture), ("ss-picture", outline), ("ss-inset", card.inset)
    pictures = "".join(
        f'<img class="{kind}" src="{escape(url)}" alt="" loading="lazy">'
        for kind, url in layers
        if url
    )
    if card.microns:
        share, length = scale_bar(card.microns)
        pictures += f'<span class="ss-scale" style="width: {share:.2%}"><b>{length}</b></span>'
    lines = "".join(f"<p>{escape(line)}</p>" for line in card.lines if line)
    return (
        f'<div class="ss-card{" ss-selected" if selected else ""}">'
        f'<div class="ss-frame">{pictures}<div class="ss-tags">{tags}</div></div>'
        f'<div class="ss-words"><strong>{escape(card.title)}</strong>{lines}</div></div>'
    )
