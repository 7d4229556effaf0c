"""The archive's slides as a gallery and as a table, searchable and a page at a time."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from engine.archive import Archive
from engine.dashboard import urls, wording
from engine.dashboard.cards import Card, card_button
from engine.dashboard.navigation import go
from engine.dashboard.paging import page_of
from engine.dashboard.slides.removing import confirm_removal
from engine.figures import captions
from engine.naming import folded
from engine.records.cases import Prediction
from engine.records.slides import SlideInfo

_CARDS_A_PAGE = 24
_ROWS_A_PAGE = 200


def matching(slides: Sequence[SlideInfo], words: str) -> Sequence[SlideInfo]:
    """The slides whose name and labels hold every one of the words."""
    wanted = folded(words).split()
    if not wanted:
        return slides

    def holds_all(slide: SlideInfo) -> bool:
        named = (slide.slide_id, slide.label, slide.patient, slide.site, slide.hospital)
        text = folded(" ".join([*filter(None, named), *slide.columns.values()]))
        return all(word in text for word in wanted)

    return [slide for slide in slides if holds_all(slide)]


def slide_card(archive: Archive, slide: SlideInfo) -> Card:
    """A slide's thumbnail, diagnosis and name, tagged if something needs a look."""
    tag = ""
    if not slide.has_pixels:
        tag = "features only"
    elif slide.mpp is None or slide.warnings:
        tag = "no scale" if slide.mpp is None else "see warning"
    return Card(
        title=slide.label or captions.NO_LABEL,
        lines=[slide.slide_id, wording.origin_of(slide) or "No site or patient"],
        picture=urls.thumbnail(archive, slide, 400) if slide.has_pixels else None,
        tag=tag,
        tag_colour="#ffe2a8" if slide.has_pixels else "#e4dff0",
        generated=slide.generated,
    )


def show_gallery(archive: Archive, slides: Sequence[SlideInfo], words: str) -> None:
    """A page of cards, each of which opens its slide. Each search's `words` keep their page."""
    grid = st.grid(8, min_column_width=185)
    shown = page_of(slides, _CARDS_A_PAGE, key=f"gallery-{archive.path}-{words}")
    with grid:
        for number, slide in enumerate(shown, 1):
            card = slide_card(archive, slide)
            if card_button(card, f"Open slide {number}", key=f"slide-{number}"):
                go(archive, "archive", slide=slide.slide_id)


def show_table(archive: Archive, slides: Sequence[SlideInfo], words: str) -> None:
    """A page of rows, of which some can be ticked to open or remove."""
    table = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        actions = st.container(horizontal=True)
        shown = page_of(slides, _ROWS_A_PAGE, key=f"table-{archive.path}-{words}")
    predictions = archive.cases.predictions(slide_ids=[slide.slide_id for slide in shown])
    rows = [_row(slide, predictions.get(slide.slide_id)) for slide in shown]
    event = table.dataframe(
        pd.DataFrame(rows).dropna(axis="columns", how="all"),
        hide_index=True,
        height=min(440, 40 + 33 * len(shown)),
        placeholder="",
        on_select="rerun",
        # Ticks are row numbers, so they must not outlive the rows.
        key=f"table-{hash(tuple(slide.slide_id for slide in shown))}",
    )
    ticked = [shown[row].slide_id for row in event["selection"]["rows"]]
    if actions.button("Open", disabled=len(ticked) != 1, help="Tick one slide to open it"):
        go(archive, "archive", slide=ticked[0])
    if actions.button("Remove ticked slides", disabled=not ticked):
        confirm_removal(archive, ticked)


def _row(slide: SlideInfo, prediction: Prediction | None) -> dict[str, object]:
    return {
        "Slide": slide.slide_id,
        "Diagnosis": slide.label,
        "Predicted": prediction and wording.predicted(prediction),
        "Site": slide.site,
        "Patient": slide.patient,
        "Hospital": slide.hospital,
        "µm per pixel": slide.mpp,
        "Pixels": f"{slide.width:,} × {slide.height:,}" if slide.has_pixels else "features only",
        "Generated": slide.generated or None,
        **slide.columns,
        "File": str(slide.path),
    }
