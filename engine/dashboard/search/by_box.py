"""Searching with a box on one of the archive's slides, drawn here or in QuPath or ASAP."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, uploads, urls, viewer, wording
from engine.dashboard.cards import Card, frame_width, show_card
from engine.dashboard.choices import choose_slide
from engine.dashboard.navigation import go
from engine.dashboard.results import steering
from engine.dashboard.results.hit_list import MARK_ICONS
from engine.dashboard.search.asking import find_from_slide
from engine.dashboard.search.memory import memory_of
from engine.errors import SlideScoutError
from engine.geometry import Region
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.slides import SlideInfo


def ask_with_box(archive: Archive, slides: Sequence[SlideInfo], options: RegionOptions) -> None:
    """A viewer to draw in, beside the choice of slide and a preview of the box."""
    memory, trouble = memory_of(archive), st.container(key="ss-news")
    last = next((one for one in slides if one.content_id == memory.box_content), None)
    if last and "slide" not in st.query_params:
        st.query_params["slide"] = last.slide_id
    controls, stage = st.container(key="ss-boxing").columns([1, 3], gap="medium")
    with controls:
        slide = choose_slide(slides, key="box_slide")
        preview = st.container()
        annotation = _choose_annotation(archive, slide)
    with stage:
        if reach.warn_if_unreadable(archive, slide):
            return
        if not slide.has_pixels:
            parts.remark(wording.NO_PIXELS)
        start = annotation or (memory.box if slide is last else None)
        box = viewer.draw_box(archive, slide, key="box", start=start)
    with preview:
        if box is None:
            parts.notice(
                "Drag over the tissue to draw a box. Then move it, resize it by its corners, "
                "or turn it by the round handle. Scroll to zoom."
            )
        else:
            size = wording.joined(wording.extent(box, slide.mpp), wording.turn(box))
            picture = urls.crop(archive, slide, box)
            microns = slide.mpp and slide.mpp * frame_width(box.width, box.height)
            show_card(Card(size, picture=picture, generated=slide.generated, microns=microns))
        others_only = st.checkbox("Other patients only", memory.others_only and len(slides) > 1)
        place = SlideRegion(slide.slide_id, box) if box else None
        if (
            st.button("Search this box", type="primary", disabled=not box, width="stretch")
            and place
        ):
            memory.box, memory.box_content, memory.others_only = box, slide.content_id, others_only
            with trouble, parts.showing_errors():
                find_from_slide(archive, place, options, others_only)
        if memory.search_id:
            _offer_as_example(archive, memory.search_id, place)


def _offer_as_example(archive: Archive, search_id: str, place: SlideRegion | None) -> None:
    try:
        title = archive.history.get(search_id).title
    except SlideScoutError:  # It has been forgotten.
        return
    with st.container(gap="xxsmall"):
        parts.remark(f"Or add it to the last search, {title}")
        with st.container(horizontal=True, gap="xsmall"):
            for liked, label in ((True, "Like this"), (False, "Not like this")):
                icon = MARK_ICONS[liked]
                if st.button(label, icon=icon, disabled=not place, width="stretch") and place:
                    steering.ask_for(search_id, steering.marking(place, liked))
                    go(archive, "results", search=search_id)


def _choose_annotation(archive: Archive, slide: SlideInfo) -> Region | None:
    with st.expander("Use an annotation"):
        upload = st.file_uploader(
            "Drawn on this slide in QuPath, ASAP, ImageScope or NDP.view, or exported outlines",
            key=f"annotations-{slide.content_id}",
        )
        if upload is not None:
            with parts.showing_errors(), uploads.borrowed(upload) as path:
                shapes = archive.regions.annotated(slide.slide_id, path)
                number = st.selectbox(
                    "Annotation",
                    range(len(shapes)),
                    format_func=lambda number: f"{number + 1}. {shapes[number][0]}",
                )
                return shapes[number][1].region
    return None
