"""Where to see marks, concepts and the audit in the demo, and the offer of real slides."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts
from engine.dashboard.concepts.address import concept_called, open_concept
from engine.dashboard.job_status import DOWNLOADING_SLIDES
from engine.dashboard.navigation import go
from engine.dashboard.search.asking import find_regions
from engine.dashboard.search.memory import USUAL_HITS
from engine.demo import marks
from engine.demo.build import add_real_slides
from engine.demo.cohort import RESCAN
from engine.demo.concepts import LYMPHOID
from engine.demo.downloads import REAL_SLIDES, REAL_SLIDES_OFFER
from engine.records.regions import EVERY_SLIDE, RegionOptions


def show_tour(archive: Archive) -> None:
    """A row of small cards. One is left out when what it tells of has been removed, or done."""
    if any(job.title == job_status.BUILDING_DEMO for job in archive.jobs.latest(0)):
        return
    slides = archive.slides()
    parts.heading("More to see in this demo", level=2)
    with st.grid(4, min_column_width=260):
        if marks.MARKED_SLIDES.issubset(slide.slide_id for slide in slides):
            _offer_marks(archive)
        if concept_called(archive, LYMPHOID):
            _offer_concept(archive)
        _offer_audit(archive)
        if {one.file_name for one in REAL_SLIDES} - {slide.path.name for slide in slides}:
            _offer_real_slides(archive)


@contextmanager
def _card(title: str, words: str) -> Iterator[None]:
    with st.container(border=True, gap="xsmall", height="stretch"):
        parts.heading(title, level=3)
        parts.remark(words)
        with st.container(
            horizontal=True, gap="xsmall", height="stretch", vertical_alignment="bottom"
        ):
            yield


def _offer_marks(archive: Archive) -> None:
    words = "A search for lymphoma strays into reactive nodes. Two ✓ and two ✕ put it right."
    with _card("Tick and cross", words):
        plain, marked = st.button("Without marks"), st.button("With marks")
        if plain or marked:
            others = EVERY_SLIDE.without(archive.slide(marks.QUERY.slide_id))
            options = RegionOptions(USUAL_HITS, only=others)
            if marked:
                find_regions(
                    archive, "Lymphoma, with marks", marks.QUERY, marks.with_marks(options)
                )
            find_regions(archive, "Lymphoma", marks.QUERY, options)


def _offer_concept(archive: Archive) -> None:
    words = "Lymphoid tissue was taught from a few boxes, and then measured in every patient."
    with _card("Measure a concept", words):
        if st.button("See the chart"):
            open_concept(archive, LYMPHOID, "measure")


def _offer_audit(archive: Archive) -> None:
    words = "It looks for rescans, conflicting labels, and slides unlike their diagnosis."
    conflicts = (one for one in archive.audit.findings() if one.kind == "label_conflict")
    if any(RESCAN.name in one.slides and one.state == "open" for one in conflicts):
        words = "We filed a rescan under the wrong patient and diagnosis. The audit found it."
    with _card("Audit the cohort", words):
        if st.button("Open the audit"):
            go(archive, "audit")


def _offer_real_slides(archive: Archive) -> None:
    with _card("Try real tissue", f"Add {REAL_SLIDES_OFFER}."):
        if job_status.start_button(
            archive, "Download", DOWNLOADING_SLIDES, icon=":material/download:"
        ):
            job_status.start(archive, DOWNLOADING_SLIDES, add_real_slides, archive.path)
