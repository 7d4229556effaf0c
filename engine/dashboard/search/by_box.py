"""Searching with a box on one of the archive's slides, drawn here or in QuPath or ASAP."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, uploads, urls, viewer, wording
from engine.dashboard.cards import Card, show_card
from engine.dashboard.choices import choose_slide
from engine.dashboard.search.asking import find_from_slide
from engine.geometry import Region
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.slides import SlideInfo


def ask_with_box(archive: Archive, slides: Sequence[SlideInfo], options: RegionOptions) -> None:
    """A viewer to draw in, beside the choice of slide and a preview of the box."""
    controls, stage = st.columns([1, 3], gap="medium")
    with controls:
        slide = choose_slide(slides, key="box_slide")
        preview = st.container()
        annotation = _choose_annotation(archive, slide)
    with stage:
        if reach.warn_if_unreadable(archive, slide):
            return
        box = viewer.draw_box(archive, slide, key="box", start=annotation)
    with preview:
        if box is None:
            parts.notice(
                "Drag over the tissue to draw a box. Then move it, resize it by its corners, "
                "or turn it by the round handle. Scroll to zoom."
            )
        else:
            size = wording.joined(wording.extent(box, slide.mpp), wording.turn(box))
            picture = urls.crop(archive, slide, box)
            show_card(Card(size, picture=picture, generated=slide.generated))
        others_only = st.checkbox("Other patients only", value=len(slides) > 1)
        if st.button("Search this box", type="primary", disabled=not box, width="stretch") and box:
            find_from_slide(archive, SlideRegion(slide.slide_id, box), options, others_only)


def _choose_annotation(archive: Archive, slide: SlideInfo) -> Region | None:
    with st.expander("Use an annotation"):
        upload = st.file_uploader(
            "QuPath GeoJSON or ASAP XML drawn on this slide, or a zip of exported outlines",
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
