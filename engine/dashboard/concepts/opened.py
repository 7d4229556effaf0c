"""One concept: its name and what can be done with it, over the chosen view."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.concepts import keeping, words
from engine.dashboard.concepts.address import choose_view, concept_called
from engine.dashboard.concepts.examples import show_examples
from engine.dashboard.concepts.measuring import show_measurements
from engine.dashboard.concepts.on_slide import show_on_slide
from engine.dashboard.concepts.questions import show_questions
from engine.dashboard.downloads import export_menu
from engine.dashboard.navigation import go
from engine.dashboard.search.asking import find_concept


def show_concept(archive: Archive, name: str) -> None:
    """One that is not there yet can only be painted."""
    concept = concept_called(archive, name)
    bar = st.container(horizontal=True, vertical_alignment="center", key="ss-concept")
    with bar:
        title, views, actions = (
            st.container(horizontal=True, width=width, gap="xsmall")
            for width in ("stretch", "content", "content")
        )
    with views:
        view = choose_view()
    with (notes := st.container(key="ss-notes")):
        for note in st.session_state.pop("concept_notes", ()):
            parts.notice(note, "warning")
    with st.container(), parts.showing_errors():
        if view == "slide":
            show_on_slide(archive, concept.name if concept else name)
        elif concept and view == "examples":
            show_examples(archive, concept)
        elif not (concept and concept.count("like")):
            parts.empty_state("It has no example yet", "Paint one under On a slide.")
        elif view == "questions":
            show_questions(archive, concept)
        else:
            show_measurements(archive, concept)
    # Last, since a stroke may just have changed the concept, or made it.
    concept = concept_called(archive, name)
    with title:
        parts.heading(
            concept.name if concept else name, words.example_counts(concept) if concept else ""
        )
    with actions:
        taught = bool(concept and concept.count("like"))
        find = st.button(
            "Find",
            icon=":material/search:",
            help="List its best regions, as a search does",
            disabled=not taught,
        )
        export_menu(keeping.concept_downloads(archive, concept) if concept else [])
        if (
            st.button("Change", help="Rename, colour or remove it", disabled=not concept)
            and concept
        ):
            keeping.ask_for_changes(archive, concept)
        if st.button("All concepts"):
            go(archive, "concepts")
    if find:
        with notes, parts.showing_errors():
            find_concept(archive, name)
