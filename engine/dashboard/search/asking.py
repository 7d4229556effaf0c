"""Running a search once, keeping it, and opening its results."""

from dataclasses import replace
from typing import NoReturn

import streamlit as st

from engine.archive import Archive
from engine.arrays import Pixels
from engine.dashboard.job_status import READING_SLIDE
from engine.dashboard.navigation import go
from engine.dashboard.search.memory import USUAL_HITS
from engine.records.cases import CaseOptions
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.slides import SlideInfo


def find_regions(
    archive: Archive, title: str, query: Pixels | SlideRegion, options: RegionOptions
) -> NoReturn:
    """Search for an image or a region, and open the results."""
    with st.spinner("Searching the archive", show_time=True):
        search_id = archive.history.search(title, query, options)
    go(archive, "results", search=search_id)


def find_from_slide(
    archive: Archive, source: SlideRegion, options: RegionOptions, others_only: bool
) -> NoReturn:
    """Search for a region of one of the archive's slides."""
    slide = archive.slide(source.slide_id)
    if others_only:
        options = replace(options, only=options.only.without(slide))
    find_regions(archive, f"Region of {slide.slide_id}", source, replace(options, mpp=None))


def find_concept(archive: Archive, name: str) -> NoReturn:
    """Look for a concept's best regions, and open the results."""
    with st.spinner("Searching the archive", show_time=True):
        search_id = archive.history.find(name, RegionOptions(USUAL_HITS))
    go(archive, "results", search=search_id)


def find_cases(archive: Archive, slide: SlideInfo, options: CaseOptions) -> NoReturn:
    """Search for one of the archive's slides, and open the results."""
    default = next((known.name for known in archive.sets.able("slide")), "")
    encoded = archive.sets.vector_counts(options.embedding_set or default, [slide.slide_id])
    if slide.has_pixels and slide.slide_id not in encoded:
        find_in_worker(archive, slide.slide_id, options)
    with st.spinner("Searching the memory bank", show_time=True):
        search_id = archive.history.search_cases(slide.slide_id, options)
    go(archive, "results", search=search_id)


def find_in_worker(archive: Archive, slide: str, options: CaseOptions) -> NoReturn:
    """Have a worker encode a slide, given by id or file, and open the page that waits for it."""
    search_id = archive.history.new_id()
    job = archive.jobs.start_at_once(
        READING_SLIDE, archive.history.search_cases, slide, options, search_id
    )
    go(archive, "results", search=search_id, job=job.job_id)
