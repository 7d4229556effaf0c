"""Running a search once, keeping it, and opening its results."""

from dataclasses import replace
from typing import NoReturn

import streamlit as st

from engine.archive import Archive
from engine.arrays import Pixels
from engine.dashboard import tasks
from engine.dashboard.navigation import go
from engine.dashboard.search.case_search import search_cases
from engine.records.slides import SlideRecord
from engine.slides.query import region_image
from engine.records.regions import SlideRegion
from engine.history import new_search_id
from engine.services.regions import RegionOptions
from engine.records.searches import RegionSearch
from engine.cases.options import CaseOptions


def find_regions(
    archive: Archive,
    title: str,
    image: Pixels,
    options: RegionOptions,
    source: SlideRegion | None = None,
) -> NoReturn:
    """Search for an image, which shows `source` if it was cut from one of the archive's slides."""
    with st.spinner("Searching the archive", show_time=True):
        searched = archive.collection.slides()
        result = archive.regions.search(source or image, options, title)
        size = image.shape[1], image.shape[0]
        search = RegionSearch(title, options, result, size, source)
        search_id = archive.history.add(search, image, searched=searched)
    go(archive, "results", search=search_id)


def find_from_slide(
    archive: Archive, source: SlideRegion, options: RegionOptions, others_only: bool
) -> NoReturn:
    """Search for a region of one of the archive's slides."""
    slide = archive.collection.slide(source.slide_id)
    if others_only:
        options = replace(options, only=options.only.without(slide))
    with archive.pictures.open(slide.slide_id) as opened:
        image = region_image(opened, source.region)
    find_regions(archive, f"Region of {slide.slide_id}", image, replace(options, mpp=None), source)


def find_cases(archive: Archive, slide: SlideRecord, options: CaseOptions) -> NoReturn:
    """Search for one of the archive's slides, and open the results."""
    default = next((known.name for known in archive.cases.sets()), "")
    encoded = archive.collection.vector_counts(options.embedding_set or default)
    if slide.has_pixels and slide.slide_id not in encoded:
        find_in_worker(archive, slide.slide_id, options)
    with st.spinner("Searching the memory bank", show_time=True):
        search_id = search_cases(archive, slide.slide_id, options)
    go(archive, "results", search=search_id)


def find_in_worker(archive: Archive, slide: str, options: CaseOptions) -> NoReturn:
    """Have a worker encode a slide, given by id or file, and open the page that waits for it."""
    search_id = new_search_id()
    job = archive.jobs.start_at_once(
        "Reading the slide", tasks.encode_and_search, slide, vars(options), search_id
    )
    go(archive, "results", search=search_id, job=job.job_id)
