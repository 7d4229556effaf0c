"""Searching for cases like a whole slide."""

from collections.abc import Sequence
from typing import NoReturn

import streamlit as st

from engine.archive import Archive
from engine.cases.ranking import Filter
from engine.dashboard import parts, tasks, uploads
from engine.dashboard.choices import choose_slide
from engine.dashboard.navigation import go
from engine.dashboard.search.case_search import search_cases
from engine.dashboard.search.filters import MOST_HITS_SHOWN
from engine.dashboard.slides.listing import slide_card
from engine.records import SlideRecord
from engine.services.history import new_search_id

FILTER_NAMES: dict[Filter, str] = {
    "auto": "Favouring the likely diagnoses",
    "sr": "Only the predicted diagnosis",
    "ci": "Only the confirmed diagnosis",
}
_USUAL_HITS = 6


def ask_with_slide(archive: Archive, slides: Sequence[SlideRecord]) -> None:
    """A choice between one of the archive's slides and an upload, with their shared options."""
    known, new, options = st.columns(3, gap="medium")
    with options, st.card("Options", icon=":material/tune:"):
        trained = archive.cases.model() is not None
        label_filter = st.radio(
            "Label filter",
            list(FILTER_NAMES),
            format_func=FILTER_NAMES.__getitem__,
            disabled=not trained,
            help="The results also show the nearest cases with no filter.",
        )
        if not trained:
            st.caption("Train on the Memory bank page to predict and filter by diagnosis.")
        same_site = st.checkbox("Only the slide's own site")
        k = st.slider("Number of cases", 1, MOST_HITS_SHOWN, _USUAL_HITS)
    with known, st.card("A slide in the archive", icon=":material/inventory_2:"):
        slide = choose_slide(slides, key="case_slide")
        if st.button("Find similar cases", type="primary", width="stretch"):
            with parts.showing_errors():
                find_cases(archive, slide.slide_id, k, label_filter, same_site)
        with st.container(width=260):
            parts.show_card(slide_card(archive, slide))
    with new, st.card("A new slide", icon=":material/upload:"):
        upload = st.file_uploader("A slide or its feature file")
        if st.button("Add it and search", disabled=upload is None, width="stretch") and upload:
            path, search_id = str(uploads.keep(archive, upload)), new_search_id()
            job = archive.jobs.start(
                "Reading the slide", tasks.find_cases, path, k, label_filter, same_site, search_id
            )
            go(archive, "results", search=search_id, job=job.job_id)
        st.caption("It joins the archive. Add larger slides by folder, on the Archive page.")


def find_cases(
    archive: Archive,
    slide_id: str,
    k: int = _USUAL_HITS,
    label_filter: Filter = "auto",
    same_site: bool = False,
) -> NoReturn:
    """Search for one of the archive's slides, and open the results."""
    with st.spinner("Searching the memory bank", show_time=True):
        search_id = search_cases(archive, slide_id, k, label_filter, same_site)
    go(archive, "results", search=search_id)
