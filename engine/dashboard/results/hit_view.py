"""One hit in the viewer, and the questions that follow from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, urls, viewer
from engine.dashboard.collections.adding import offer_collecting
from engine.dashboard.concepts.overlay import layer_of, scores_on
from engine.dashboard.layers import heat_picture
from engine.dashboard.results import steering
from engine.dashboard.results.grouping import RankedHit
from engine.dashboard.results.stains import show_other_stains
from engine.dashboard.search.asking import find_from_slide
from engine.figures import captions
from engine.figures.drawing import outline_colour
from engine.records.regions import SlideRegion
from engine.records.searches import RegionSearch

_COSINES = (0.0, 1.0)
"""One scale for every slide and query, so that a slide with nothing alike stays cold."""


def show_hit(
    archive: Archive,
    search_id: str,
    search: RegionSearch,
    opened: RankedHit,
    ranked: Sequence[RankedHit],
) -> None:
    """The opened hit on its slide, among the other hits on that slide."""
    hit, slide = opened.hit, opened.slide
    place = SlideRegion(slide.slide_id, hit.region)
    parts.slide_heading(slide, captions.extent(hit.region, slide.mpp))
    with st.container(horizontal=True, vertical_alignment="center"):
        if search.concept:
            heat = st.toggle("Overlay", help="Colour the tissue that counts as the concept")
        else:
            meaning = "Colour this slide by its likeness to the query alone, without the marks"
            heat = st.toggle("Heat map", help=meaning)
        st.space("stretch")
        offer_collecting(archive, hit, [(one.rank, one.hit) for one in ranked])
        stains = st.button(
            "Other stains",
            icon=":material/compare:",
            help="Show this place on the patient's other sections",
            disabled=not slide.has_pixels,
        )
        onward = st.button(
            "Search from here",
            icon=":material/search:",
            type="primary",
            help="Find tissue like this hit in other patients. It keeps the filters, not the marks",
        )
    layer, trouble = None, st.container()
    with trouble, parts.showing_errors():
        if heat and search.concept:
            concept = archive.concepts.get(search.concept)
            layer = layer_of(scores_on(archive, concept, slide), concept, concept.threshold)
        elif heat:
            asked = search.result.query_mpp, search.result.embedding_set, slide.content_id
            layer = _heat_layer(archive, search, search_id, slide.slide_id, asked)
    with st.container():
        viewer.show_slide(
            archive,
            slide,
            key="hit",
            outlines=[
                viewer.Outline(
                    one.hit.region,
                    outline_colour(one.hit.same_tissue),
                    str(one.rank),
                    faint=one is not opened,
                )
                for one in reversed(ranked)
                if one.slide.slide_id == slide.slide_id
            ],
            focus=hit.region if slide.has_pixels else None,  # Close up, a map is all grey.
            query=None
            if search.concept
            else viewer.QueryOverlay(
                urls.query_image(archive, search_id), search.size, hit.region, hit.matches, hit.part
            ),
            layer=layer,
        )
    if stains:
        show_other_stains(archive, place)
    if onward:
        options = replace(steering.of_all_patients(search.options), like=(), unlike=())
        with trouble, parts.showing_errors():
            find_from_slide(archive, place, options, others_only=True)


@st.cache_resource(max_entries=32, show_spinner="Comparing the query with all of this slide")
def _heat_layer(
    _archive: Archive, _search: RegionSearch, search_id: str, slide_id: str, asked: object
) -> viewer.Layer:
    image = _archive.history.query_image(search_id)
    mpp = _search.result.query_mpp
    # The kept image may be smaller than the one that was searched for.
    mpp = mpp and mpp * _search.size[0] / image.shape[1]
    squares = _archive.regions.heat_map(
        _search.source or image, slide_id, mpp, _search.result.embedding_set
    )
    layer = viewer.Layer.of(*heat_picture(squares, _COSINES), "Likeness (cosine)")
    return replace(layer, ticks=[f"{value:g}" for value in np.linspace(*_COSINES, 3)])
