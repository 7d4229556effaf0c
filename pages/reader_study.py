"""Reader study: people score and rank hits, blind to the order that search gave them."""

import streamlit as st

from engine.dashboard import parts, wording
from engine.dashboard.downloads import csv_download, download_button
from engine.dashboard.evaluation import run_bar, starting
from engine.dashboard.evaluation.rating import show_rating, show_study_results
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides

archive = current_archive()
require_slides(archive)
if not starting.has_pixels_or_says_so(archive):
    st.stop()
studies = archive.experiments.studies
known = {study.study_id: study for study in studies.latest()}
if not known:
    starting.STUDY.invite(archive)
    st.stop()

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    with st.container(width=220):
        parts.heading(
            "Reader study", generated=any(slide.generated for slide in archive.collection.slides())
        )
    view = st.segmented_control(
        "View",
        ["Rate", "Results"],
        default="Rate",
        required=True,
        label_visibility="collapsed",
        key="study_view",
    )
    chosen = st.selectbox(
        "Study",
        list(known),
        format_func=lambda name: wording.joined(
            known[name].title, wording.moment(known[name].created_at), name
        ),
        label_visibility="collapsed",
        key=f"study-{next(iter(known))}-{len(known)}",
        persist_state="session",
    )
    state = studies.state(known[chosen])
    if st.button("New study", icon=":material/add:"):
        starting.STUDY.ask(archive)
    # A rater is offered neither: the export would unblind them.
    if view == "Results":
        with st.container(width="content"):
            download_button(csv_download("Export ratings", f"study-{chosen}", state.rows))
        run_bar.delete_button("study", chosen, lambda: studies.delete(state.study))

if view == "Rate":
    show_rating(archive, state)
else:
    show_study_results(state)
