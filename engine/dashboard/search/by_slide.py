"""Searching for cases like a whole slide."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, uploads
from engine.dashboard.cards import show_card
from engine.dashboard.choices import choose_slide, column_values
from engine.dashboard.scales import scale_field
from engine.dashboard.search.asking import find_cases, find_in_worker
from engine.dashboard.slides.listing import slide_card
from engine.records.cases import CaseOptions, Filter
from engine.records.slides import SlideInfo

FILTER_NAMES: dict[Filter, str] = {
    "auto": "Favouring the likely diagnoses",
    "sr": "Only the predicted diagnosis",
    "ci": "Only the confirmed diagnosis",
}
_USUAL_HITS, _MOST_HITS = 6, 60


def ask_with_slide(archive: Archive, slides: Sequence[SlideInfo]) -> None:
    """A choice between one of the archive's slides and an upload, with their shared options."""
    known, new, options = st.columns(3, gap="medium")
    with options, st.card("Options", icon=":material/tune:"):
        names, set_name = [known.name for known in archive.sets.able("slide")], None
        if len(names) > 1:
            set_name = st.selectbox(
                "Set",
                names,
                None,
                placeholder="Choose for me",
                help="Which encoder's features are compared. See Sets, on the Archive page",
            )
        trained = archive.cases.model(set_name) is not None
        label_filter = st.radio(
            "Label filter",
            list(FILTER_NAMES),
            format_func=FILTER_NAMES.__getitem__,
            disabled=not trained,
            help="How the predicted diagnoses narrow the cases. The nearest with no filter are "
            "shown too",
        )
        if not trained:
            st.caption("Train on the Memory bank page to predict and filter by diagnosis.")
        same_site = st.checkbox("Only the slide's own site", help="Only cases from the same organ")
        k = st.slider("Number of cases", 1, _MOST_HITS, _USUAL_HITS)
    asked = CaseOptions(k, label_filter, same_site, embedding_set=set_name)
    with known, st.card("A slide in the archive", icon=":material/inventory_2:"):
        slide = choose_slide(slides, key="case_slide")
        if st.button("Find similar cases", type="primary", width="stretch"):
            with parts.showing_errors():
                find_cases(archive, slide, asked)
        with st.container(width=260):
            show_card(slide_card(archive, slide))
    with new, st.card("A new slide", icon=":material/upload:"):
        _ask_with_upload(archive, slides, asked)


def _ask_with_upload(archive: Archive, slides: Sequence[SlideInfo], asked: CaseOptions) -> None:
    upload = st.file_uploader("A slide or its feature file")
    with st.container(horizontal=True):
        patient, site = (
            st.selectbox(
                column.capitalize(),
                column_values(slides, column),
                None,
                placeholder="Optional",
                accept_new_options=True,
                help=effect,
            )
            for column, effect in (
                ("patient", "This patient's other slides are left out"),
                ("site", "Only this site is searched"),
            )
        )
    scale = scale_field("Scale", help="For a slide whose file states none")
    remember = st.checkbox(
        "Keep it in the archive",
        value=True,
        help="It joins the memory bank, and later searches can find it",
    )
    if st.button("Search with this file", disabled=upload is None, width="stretch") and upload:
        with parts.showing_errors(), archive.receiving() as inbox:
            options = replace(asked, remember=remember, patient=patient, site=site, mpp=scale())
            find_in_worker(archive, str(uploads.keep(inbox, upload)), options)
    st.caption("Add slides of over 2 GB by folder, on the Archive page.")
