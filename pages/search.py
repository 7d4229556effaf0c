"""Search: ask with a picture, a region of a slide, or a whole slide."""

from dataclasses import replace

import streamlit as st

from engine.dashboard import parts
from engine.dashboard.navigation import current_archive
from engine.dashboard.results.recent import show_recent
from engine.dashboard.search.by_box import ask_with_box
from engine.dashboard.search.by_image import ask_with_example, ask_with_image
from engine.dashboard.search.by_slide import ask_with_slide
from engine.dashboard.search.filters import described, option_fields
from engine.dashboard.search.memory import memory_of
from engine.dashboard.search.tour import show_tour
from engine.dashboard.welcome import require_slides
from engine.demo.examples import example_queries

WAYS = {
    "image": ":material/image: A picture",
    "box": ":material/draw: A drawn region",
    "slide": ":material/hub: A whole slide",
}

archive = current_archive()
require_slides(archive)
slides, memory = archive.slides(), memory_of(archive)
with_regions = [slide for slide in slides if slide.width]
usual = "image" if archive.sets.serving("locate") else "box" if with_regions else "slide"

bar = st.container(horizontal=True, vertical_alignment="center")
with bar:
    st.title("Search with", anchor=False, width="content")
    asked = st.query_params.get("by", "")
    way = st.segmented_control(
        "Search with",
        list(WAYS),
        default=asked if asked in WAYS else memory.way or usual,
        key=f"way-{asked}-{archive.path}",
        format_func=WAYS.__getitem__,
        required=True,
        label_visibility="collapsed",
    )
memory.way = way

if way == "slide":
    ask_with_slide(archive, slides)
elif not with_regions:
    parts.empty_state(
        "These slides have no pixels",
        "They were added as feature files with no coordinates, so they can be searched only as "
        "whole slides. Add slide files on the Archive page to search for pictures and regions.",
    )
else:
    with bar:
        with st.popover("Filters", icon=":material/filter_list:", key="filters"):
            key = f"filters-{archive.path}"
            read = option_fields(archive, memory.options, picture=way != "box", key=key)
        options = read()
        # A scale belongs to one picture, and would mislead the search for the next.
        memory.options = replace(options, mpp=None)
        parts.remark(described(options))
    if way == "box":
        ask_with_box(archive, with_regions, options)
    else:
        ask_with_image(archive, options)
        if examples := example_queries(archive.path):
            ask_with_example(archive, examples, options)
            show_tour(archive)
if way != "box":
    show_recent(archive)
