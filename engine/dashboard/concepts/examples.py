"""A concept's examples, to look over and to take out."""

from dataclasses import replace

import streamlit as st
from PIL import Image

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.cards import Card, card_button, show_card
from engine.dashboard.concepts.address import open_concept
from engine.dashboard.concepts.words import colour_of, example_counts
from engine.dashboard.paging import page_of
from engine.dashboard.results.hit_list import place_card
from engine.dashboard.strokes import area_within
from engine.figures import captions
from engine.figures.drawing import data_url, encoded
from engine.records.concepts import Concept, Example

_A_PAGE, _SIDE, _COMPARED = 18, 448, 12
_KINDS = {
    "like": "Examples",
    "unlike": "Counter-examples",
    "ignore": "Not tissue",
    "archive": "Chosen from the archive",
}


def show_examples(archive: Archive, concept: Concept) -> None:
    """One kind at a time, newest first."""
    kinds: dict[str, list[Example]] = {kind: [] for kind in _KINDS}
    for one in reversed(concept.examples):
        kinds["archive" if one.source == "archive" else one.verdict].append(one)
    offered = [kind for kind in kinds if kinds[kind] or kind in ("like", "unlike")]
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = st.radio(
            "Kind",
            offered,
            format_func=_KINDS.__getitem__,
            horizontal=True,
            label_visibility="collapsed",
            key="example_kind",
        )
        st.space("stretch")
        if st.button("Undo the last change", icon=":material/undo:", disabled=not concept.can_undo):
            archive.concepts.undo(concept.name)
            st.rerun()
    if kind == "archive":
        parts.remark("Counter-examples that were chosen at random. Your own count for more.")
    elif not kinds[kind]:
        parts.notice("None yet. Paint some under On a slide, or answer the Questions.")
    grid = st.grid(6, min_column_width=150)
    for one in page_of(kinds[kind], _A_PAGE, key=f"examples-{kind}"):
        with grid, st.container(gap=None):
            _show_example(archive, concept, one)


def concept_card(archive: Archive, concept: Concept, state: str) -> Card:
    """A large example, under its name."""
    examples = [one for one in concept.examples if one.verdict == "like"][:_COMPARED]
    liked = max(examples, key=lambda one: area_within(one.place).area, default=None)
    return replace(
        example_card(archive, liked) if liked else Card(""),
        title=concept.name,
        lines=[example_counts(concept), state],
        tag="✓",
        tag_colour=colour_of(concept),
    )


def example_card(archive: Archive, example: Example) -> Card:
    """What an example shows, and where it is from."""
    if example.place is None:
        picture = Image.fromarray(archive.concepts.picture(example))
        picture.thumbnail((_SIDE, _SIDE))
        url = data_url(encoded(picture, "JPEG"), "jpeg")
        return Card("A picture", ["Not from these slides"], url)
    slide = archive.slide(example.place.slide_id)
    annotated = "annotation" if example.source == "annotation" else None
    detail = captions.joined(
        annotated, slide.label, captions.extent(example.place.region, slide.mpp)
    )
    card = place_card(archive, example.place)
    return replace(
        card, title=slide.slide_id, lines=[detail, *card.lines], generated=slide.generated
    )


def _show_example(archive: Archive, concept: Concept, example: Example) -> None:
    card, key = example_card(archive, example), example.example_id
    if example.place is None:
        show_card(card)
    elif card_button(card, "Open the example", key=f"example-{key}"):
        open_concept(archive, concept.name, slide=example.place.slide_id, example=key)
    if example.source != "archive" and st.button(
        "Remove", key=f"forget-{key}", type="tertiary", width="stretch"
    ):
        archive.concepts.forget(concept.name, [key])
        st.rerun()
