"""Archive: see, add, correct and remove slides."""

import streamlit as st

from engine.dashboard import parts, wording
from engine.dashboard.choices import column_values
from engine.dashboard.navigation import current_archive
from engine.dashboard.slides import adding, listing, status
from engine.dashboard.slides.detail import show_detail
from engine.dashboard.slides.failures import show_failures
from engine.dashboard.slides.removing import show_removal_notes
from engine.dashboard.slides.sets import show_sets
from engine.dashboard.slides.switching import switch_archive
from engine.dashboard.welcome import require_slides
from engine.figures import captions

archive = current_archive()
with st.container(key="ss-rescale"):
    status.offer_to_rescale(archive)
    show_removal_notes()
if "slide" in st.query_params:
    show_detail(archive, archive.slide(st.query_params["slide"]))
    st.stop()

slides, failures = archive.slides(), archive.failures()
patients, labels = column_values(slides, "patient"), column_values(slides, "label")
with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-title"):
    counts = captions.joined(
        wording.count(len(slides), "slide"),
        wording.count(len(patients), "patient") if patients else None,
        wording.count(len(labels), "label") if labels else None,
    )
    parts.heading(archive.path.name, counts)
    if st.button("Add slides", icon=":material/add:", type="primary"):
        adding.add_slides(archive)
    if st.button("Add feature files", help="From TRIDENT, CLAM, STAMP or Slideflow"):
        adding.add_features(archive)
    if st.button("Add a label table", help="Label the slides that are here", disabled=not slides):
        adding.add_labels(archive)
    if st.button("Switch archive", icon=":material/swap_horiz:"):
        switch_archive(archive)
if st.query_params.pop("view", None) == "Sets":
    st.session_state["archive_view"] = "Sets"
if not failures:
    require_slides(archive)

with st.container(horizontal=True, vertical_alignment="center"):
    view = parts.view_switch(
        ["Gallery", "Table", "Sets", "Failures", "Jobs"],
        "archive_view",
        "Gallery" if slides else "Failures",
        lambda name: f"{name} ({len(failures)})" if name == "Failures" and failures else name,
    )
    words = st.text_input(
        "Find slides",
        disabled=view in ("Sets", "Jobs"),
        placeholder="Find by name, diagnosis, site or patient",
        icon=":material/search:",
        label_visibility="collapsed",
        key="archive_words",
        persist_state="session",
    )

if view == "Failures":
    show_failures(archive, failures, words)
elif view == "Sets":
    show_sets(archive)
elif view == "Jobs":
    status.show_past_jobs(archive)
elif not (found := listing.matching(slides, words)):
    parts.empty_state("No slide matches", "Try fewer or shorter words.")
elif view == "Table":
    listing.show_table(archive, found, words)
else:
    listing.show_gallery(archive, sorted(found, key=lambda slide: not slide.has_pixels), words)
