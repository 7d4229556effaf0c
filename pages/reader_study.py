"""Reader study: people score and rank hits, blind to the order that search gave them."""

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.downloads import csv_download, download_button
from engine.dashboard.evaluation import run_bar, starting
from engine.dashboard.evaluation.rating import show_rating, show_study_results
from engine.dashboard.evaluation.study_choice import (
    choose_study,
    current_study,
    leave_study,
    offer_study,
)
from engine.dashboard.navigation import current_archive
from engine.dashboard.welcome import require_slides
from engine.records.studies import NO_CASES_LEFT

archive = current_archive()
require_slides(archive)
if not starting.has_pixels_or_says_so(archive):
    st.stop()
studies = archive.experiments.studies
known = {study.study_id: study for study in studies.latest()}
if not known:
    starting.STUDY.invite(archive)
    st.stop()
study = current_study(known)
state = studies.state(study)


def delete() -> None:
    """Whoever deletes a study needs no telling that it has gone."""
    studies.delete(study)
    leave_study()


with st.container(horizontal=True, vertical_alignment="center"):
    with st.container(width=220):
        parts.heading("Reader study", generated=any(slide.generated for slide in archive.slides()))
    view = st.segmented_control(
        "View",
        ["Rate", "Results"],
        default="Rate",
        required=True,
        label_visibility="collapsed",
        key="study_view",
    )
    choose_study(known, study)
    if st.button("New study", icon=":material/add:"):
        starting.STUDY.ask(archive)
    # A rater is offered neither: the export would unblind them.
    if view == "Results":
        with st.container(width="content"):
            download_button(
                csv_download(archive, "Export ratings", f"study-{study.study_id}", state.rows)
            )
        run_bar.delete_button("study", study.study_id, delete)

newest = next(iter(known.values()))
rater = st.query_params.get("rater", "").strip()
rating = view == "Rate" and rater and state.remaining(rater)
begun = studies.unfinished(rater) if rating else []
if begun and study not in begun:
    offer_study("You have cases left in another study:", begun[0])
elif study != newest and not rating:
    offer_study("There is a newer study:", newest)

if not state.cases:
    parts.empty_state("No case is left", NO_CASES_LEFT)
elif view == "Rate":
    show_rating(archive, state, rater)
else:
    show_study_results(archive, state)
