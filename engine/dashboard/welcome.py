"""What an empty archive offers."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import archives, parts
from engine.dashboard.job_status import BUILDING_DEMO, DOWNLOADING_SLIDES
from engine.dashboard.navigation import go
from engine.dashboard.slides.adding import add_features, add_slides
from engine.demo.build import add_real_slides, build_demo
from engine.demo.downloads import REAL_SLIDES_OFFER
from engine.locations import demo_archive


def require_slides(archive: Archive) -> None:
    """If the archive is empty, offer to index a folder or build the demo, and stop the page."""
    if archive.slides():
        return
    if archive.jobs.latest(0):
        parts.empty_state(
            "The first slides are on their way",
            "You may close this tab: the work goes on without it.",
        )
        st.container(horizontal_alignment="center").button("Show what is ready")
        st.stop()
    parts.empty_state(
        "This archive has no slides yet",
        "SlideScout finds where a picture came from, and where else tissue looks like it. "
        "Give it some slides to search.",
    )
    with st.container(horizontal=True, horizontal_alignment="center"):
        with st.card("Your own slides", icon=":material/folder_open:", width=330):
            st.write("Whole slides or plain images. They stay where they are, unchanged.")
            if st.button("Index a folder", type="primary", width="stretch"):
                add_slides(archive)
        with st.card("Feature files", icon=":material/dataset:", width=330):
            st.write("From CLAM or TRIDENT, for similar cases and labels. No pixels needed.")
            if st.button("Import a folder", width="stretch"):
                add_features(archive)
        with st.card("The demo", icon=":material/science:", width=330):
            st.write("A small generated cohort with examples, in an archive of its own.")
            build = st.button("Build the demo", width="stretch")
            download = st.checkbox(f"Also download {REAL_SLIDES_OFFER}")
            if build:
                _build_demo(download)
    st.space("large")
    st.stop()


def _build_demo(download: bool) -> None:
    demo = archives.add(demo_archive())
    if not demo.jobs.latest(0):
        demo.jobs.start(BUILDING_DEMO, build_demo, demo.path)
        if download:
            demo.jobs.start(DOWNLOADING_SLIDES, add_real_slides, demo.path)
    go(demo, "search")
