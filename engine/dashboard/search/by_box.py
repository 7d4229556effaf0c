"""Searching with a shape on one of the archive's slides, drawn here or in QuPath or ASAP."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, uploads, urls, viewer
from engine.dashboard.cards import Card, frame_microns, show_card
from engine.dashboard.choices import choose_slide
from engine.dashboard.search.asking import find_from_slide
from engine.dashboard.search.memory import memory_of
from engine.figures import captions
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.slides import SlideInfo


def ask_with_box(archive: Archive, slides: Sequence[SlideInfo], options: RegionOptions) -> None:
    """A viewer to draw in, beside the choice of slide and a preview of the shape."""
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
            parts.remark(captions.NO_PIXELS)
        focus = annotation.region if annotation else memory.box if slide is last else None
        place = viewer.draw_shape(archive, slide, key="box", given=annotation, focus=focus).place
    with preview:
        if place is None:
            parts.notice(
                "Drag over the tissue to draw a box, or choose Polygon or Brush for any other "
                "shape. Scroll to zoom."
            )
        else:
            show_card(_preview(archive, slide, place))
        others_only = st.checkbox("Other patients only", memory.others_only and len(slides) > 1)
        label = f"Search this {'shape' if place and place.outline else 'box'}"
        if st.button(label, type="primary", disabled=not place, width="stretch") and place:
            memory.box, memory.box_content = place.region, slide.content_id
            memory.others_only = others_only
            with trouble, parts.showing_errors():
                find_from_slide(archive, place, options, others_only)


def _preview(archive: Archive, slide: SlideInfo, place: SlideRegion) -> Card:
    box = place.region
    return Card(
        captions.joined(captions.extent(box, slide.mpp), captions.turn(box)),
        picture=urls.crop(archive, slide, box),
        generated=slide.generated,
        microns=frame_microns(box.width, box.height, slide.mpp),
        shape=place,
    )


def _choose_annotation(archive: Archive, slide: SlideInfo) -> SlideRegion | None:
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
                return shapes[number][1]
    return None
