"""How far a concept can be trusted."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts
from engine.records.concepts import Concept

_TESTING = "Testing the concept"


def show_trust(archive: Archive, concept: Concept) -> None:
    """Its accuracy on other patients, or why that is not known."""
    accuracy = archive.concepts.known_accuracy(concept.name)
    if accuracy is None:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            busy = any(job.title == _TESTING for job in archive.jobs.latest(0))
            if st.button("Test its accuracy", disabled=busy):
                test = archive.concepts.accuracy
                job_status.watch(archive.jobs.start_at_once(_TESTING, test, concept.name))
            parts.remark("On each patient, left out in turn. This version has not been tested.")
    else:
        parts.notice(accuracy.text, "plain" if accuracy.interval else "warning")
    for note in concept.notes:
        parts.remark(note)
