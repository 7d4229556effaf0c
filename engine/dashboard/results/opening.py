"""Finding the search that an address asks for."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.errors import SlideScoutError
from engine.records.searches import Search


def requested_search(archive: Archive) -> tuple[str, Search] | None:
    """The search named in the address, with its id. The page waits while a job is making it."""
    search_id = st.query_params.get("search")
    if search_id is None:
        return None
    job = archive.jobs.get(st.query_params["job"]) if "job" in st.query_params else None
    try:
        return search_id, archive.history.get(search_id)
    except SlideScoutError as error:
        if job and job.active:
            parts.empty_state("Reading the slide", "The results appear here when it is done.")
            st.stop()
        parts.notice(job.message if job and job.state != "done" else str(error), "warning")
        return None
