"""What is out of date in an archive, and the jobs that have run on it."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording

_JOBS_SHOWN = 30


def show_past_jobs(archive: Archive) -> None:
    """How the last jobs ended."""
    ended = [job for job in archive.jobs.latest(_JOBS_SHOWN) if not job.active]
    if not ended:
        parts.empty_state(
            "No finished jobs", "Long work that you start, such as indexing, is listed here."
        )
    for job in ended:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(wording.moment(job.queued_at), width=130)
            job_status.show_outcome(archive, job, key="past")


def offer_to_rescale(archive: Archive) -> None:
    """If slides' scales were corrected after indexing, offer to index them again."""
    stale = archive.sets.stale()
    if not stale or archive.jobs.latest(0):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.notice(
            f"The scale of {wording.count(len(stale), 'slide')} has changed since indexing.",
            "warning",
        )
        if st.button("Index again"):
            job_status.start(archive, "Indexing", archive.sets.encode_stale)
