"""Every concept as a card, and the ways to make another."""

from pathlib import Path

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, uploads, wording
from engine.dashboard.cards import card_button
from engine.dashboard.choices import choose_folder
from engine.dashboard.concepts.address import open_concept
from engine.dashboard.concepts.examples import concept_card
from engine.dashboard.dialogs import dialog

_PURPOSE = (
    "A concept is a tissue type that you teach by example, such as mucin or necrosis. "
    "SlideScout then finds it, and measures it on every slide."
)


def show_concepts(archive: Archive) -> None:
    """The page with no concept open."""
    concepts = archive.concepts.all()
    if not concepts:
        parts.empty_state("No concepts yet", _PURPOSE)
        with st.container(horizontal=True, horizontal_alignment="center"):
            _offer_ways(archive)
        st.space("large")
        return
    with st.container(horizontal=True, vertical_alignment="center", key="ss-title"):
        parts.heading("Concepts")
        _offer_ways(archive)
    parts.remark(_PURPOSE)
    with st.grid(5, min_column_width=165):
        for number, concept in enumerate(concepts, 1):
            measured = archive.concepts.results.by_slide(concept.name)
            current = sum(not one.out_of_date for one in measured)
            state = "Measurements out of date" if measured else "Not measured yet"
            state = f"Measured on {wording.count(current, 'slide')}" if current else state
            card = concept_card(archive, concept, state)
            if card_button(card, f"Open concept {number}", key=f"concept-{number}"):
                open_concept(archive, concept.name, "measure" if current else "slide")


def _offer_ways(archive: Archive) -> None:
    if st.button("Teach a new concept", icon=":material/brush:", type="primary"):
        _ask_for_name(archive)
    if st.button("Import annotations", icon=":material/folder_open:"):
        _ask_for_annotations(archive)
    if st.button("Import a concept", icon=":material/upload:"):
        _ask_for_file(archive)


@dialog("Teach a new concept")
def _ask_for_name(archive: Archive) -> None:
    with st.form("new_concept", border=False):
        name = st.text_input("What is the tissue called?", placeholder="Necrosis")
        parts.remark("Next you paint it on a slide. Any search can also be saved as a concept.")
        if st.form_submit_button("Start painting", type="primary"):
            with parts.showing_errors():
                open_concept(archive, archive.concepts.new_name(name), new="1")


@dialog("Import annotations", width="medium")
def _ask_for_annotations(archive: Archive) -> None:
    st.write(
        "QuPath, ASAP, ImageScope or NDP.view files, each named after its slide. Each class "
        "becomes a concept, and the other classes are what it is not."
    )
    folder = choose_folder("Folder of annotations", key="annotations_folder")
    if st.button("Teach from these files", type="primary"):
        if folder is None or folder == Path.home():
            parts.notice("Type the folder that holds the annotations, or step into it.", "error")
            return
        with parts.showing_errors():
            teach = archive.concepts.teach_annotations
            job_status.start(archive, "Teaching from annotations", teach, str(folder))


@dialog("Import a concept")
def _ask_for_file(archive: Archive) -> None:
    upload = st.file_uploader("The zip that another archive exported")
    name = st.text_input("Name", placeholder="Its own")
    if st.button("Import", type="primary", disabled=upload is None) and upload:
        with parts.showing_errors():
            with st.spinner("Reading its examples"), uploads.borrowed(upload) as path:
                concept = archive.concepts.receive(path, name.strip() or None)
            st.session_state["concept_notes"] = concept.notes
            open_concept(archive, concept.name, "examples")
