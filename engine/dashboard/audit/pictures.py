"""The slides of a finding, side by side and turned to lie alike."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, urls, wording
from engine.dashboard.cards import Card, card_button, frame_microns, show_card
from engine.dashboard.navigation import go
from engine.figures import captions
from engine.geometry import Region
from engine.records.audits import AuditFinding
from engine.records.slides import SlideInfo

_MOST_SLIDES = 4


def show_pictures(archive: Archive, finding: AuditFinding) -> None:
    """What the slides share and a close-up of it, or else each slide whole. A card opens it."""
    slides = [archive.slide(name) for name in finding.slides[:_MOST_SLIDES]]
    regions: Sequence[Region | None] = finding.regions or [None] * len(slides)
    with st.grid(_MOST_SLIDES, min_column_width=140):
        for number, (slide, region) in enumerate(zip(slides, regions, strict=True), 1):
            card = _slide_card(archive, slide, region)
            if card_button(card, f"Open slide {number}", key=f"{finding.id}-{number}"):
                go(archive, "archive", slide=slide.slide_id)
        for slide, region in zip(slides, finding.close_ups, strict=False):
            lines = [slide.slide_id, "Where the detail was compared"]
            picture = urls.crop(archive, slide, region)
            show_card(Card("Close-up", lines, picture, microns=_microns(slide, region)))
        for slide in map(archive.slide, finding.examples):
            if slide.has_pixels:
                show_card(replace(_slide_card(archive, slide, None), tag="to compare"))
    if more := len(finding.slides) - len(slides):
        parts.remark(f"And {wording.count(more, 'more slide')}.")


def _slide_card(archive: Archive, slide: SlideInfo, region: Region | None) -> Card:
    title, split = slide.label or captions.NO_LABEL, slide.columns.get("split")
    patient = f"patient {slide.patient}" if slide.patient else "no patient"
    lines = [slide.slide_id, captions.joined(patient, split)]
    if region is None:
        picture = urls.thumbnail(archive, slide, 448) if slide.has_pixels else None
        return Card(title, lines, picture, generated=slide.generated)
    return Card(
        title,
        lines,
        urls.crop(archive, slide, region),
        urls.locator(archive, slide, region, same_tissue=True),
        generated=slide.generated,
        microns=_microns(slide, region),
    )


def _microns(slide: SlideInfo, region: Region) -> float | None:
    return frame_microns(region.width, region.height, slide.mpp)
