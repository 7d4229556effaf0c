"""One place in a case's other stains, side by side."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, theme, viewer
from engine.dashboard.dialogs import dialog
from engine.figures import captions
from engine.figures.drawing import SIMILAR_TISSUE
from engine.records.regions import SlideRegion, StainMatch
from engine.records.slides import SlideInfo

_HEIGHT = "calc(100vh - 300px)"


@dialog("This place in the case's other stains", width="large")
def show_other_stains(archive: Archive, place: SlideRegion) -> None:
    """The place beside its match on another section of the same patient, both turned upright."""
    slide = archive.slide(place.slide_id)
    if reach.warn_if_unreadable(archive, slide):
        return
    sections = [*map(archive.slide, archive.regions.other_sections(slide.slide_id))]
    if not sections:
        parts.notice(
            "The archive knows no other slide of this case. Give its sections the same patient, "
            "on the Archive page or in a label table."
        )
    at_hand = [one.content_id for one in sections if not reach.warn_if_unreadable(archive, one)]
    with parts.showing_errors():
        matches = _matches(archive, place, archive.revision(), slide.content_id, at_hand)
        if not matches:
            return
        match = matches[0]
        if len(matches) > 1:
            match = st.selectbox("Section", matches, format_func=_described)
        outline = None
        if match.region:
            outline = viewer.Outline(match.region, SIMILAR_TISSUE)
        else:
            advice = "The dashed outline is only a guess." if match.likeliest else ""
            parts.notice(f"No trustworthy match was found on this section. {advice}", "warning")
            if match.likeliest:
                outline = viewer.Outline(match.likeliest, SIMILAR_TISSUE, "?", faint=True)
        here, there = st.columns(2)
        with here:
            _show_section(archive, slide, viewer.Outline(place.region, theme.QUERY), "stain-here")
        with there:
            _show_section(archive, archive.slide(match.slide_id), outline, "stain-there")


@st.cache_resource(max_entries=32, show_spinner="Lining up the sections")
def _matches(
    _archive: Archive, place: SlideRegion, revision: str, content: str, at_hand: list[str]
) -> list[StainMatch]:
    return sorted(_archive.regions.other_stains(place), key=lambda match: -match.score)


def _described(match: StainMatch) -> str:
    return captions.joined(match.slide_id, None if match.region else "no match")


def _show_section(
    archive: Archive, slide: SlideInfo, outline: viewer.Outline | None, key: str
) -> None:
    parts.heading(slide.slide_id, slide.value("stain") or "", level=3, generated=slide.generated)
    viewer.show_slide(
        archive,
        slide,
        key=key,
        outlines=[outline] if outline else [],
        focus=outline.region if outline and not outline.faint else None,
        upright=True,
        height=_HEIGHT,
    )
