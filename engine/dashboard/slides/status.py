"""What went wrong or is out of date in an archive, and the jobs that have run on it."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording
from engine.records.slides import Failure

_JOBS_SHOWN = 30
_FAILURES_SHOWN = 100
_PICTURE_WIDTH = 130


def show_failures(failures: Sequence[Failure]) -> None:
    """Each file that could not be added, with the cause, and its picture if it is blank."""
    if not failures:
        parts.empty_state("No failures", "Files that cannot be added are listed here, with why.")
        return
    for failure in failures[:_FAILURES_SHOWN]:
        if failure.picture:
            with st.container(horizontal=True, vertical_alignment="center"):
                with st.container(border=True, width=_PICTURE_WIDTH):
                    st.image(failure.picture, "As it was read", width="stretch")
                with st.container(width="stretch"):
                    parts.notice(failure.error, "error")
        else:
            parts.notice(failure.error, "error")
    if len(failures) > _FAILURES_SHOWN:
        parts.remark(f"And {len(failures) - _FAILURES_SHOWN:,} more. Search to find one.")
    parts.remark("Once a file is mended, add its folder again. Finished slides are skipped.")


def show_past_jobs(archive: Archive) -> None:
    """How the last jobs ended."""
    ended = [job for job in archive.jobs.latest(_JOBS_SHOWN) if not job.active]
    if not ended:
        parts.empty_state("No finished jobs", "Indexing and training started here are listed.")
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
