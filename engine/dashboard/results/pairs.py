"""Why two slides are alike: the patches of each that match best."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, theme
from engine.dashboard.cards import Card, show_card
from engine.dashboard.dialogs import dialog
from engine.figures import captions
from engine.figures.drawing import SIMILAR_TISSUE
from engine.records.slides import SlideInfo

_PAIRS = 5


@dialog("The patches that match best", width="large")
def show_pairs(archive: Archive, query: SlideInfo, hit: SlideInfo, set_name: str) -> None:
    """The query's patches in a row, each over its match in the hit."""
    for slide in (query, hit):
        reach.warn_if_unreadable(archive, slide)
    with parts.showing_errors():
        pairs = archive.cases.patches.pairs(
            query.slide_id, hit.slide_id, count=_PAIRS, embedding_set=set_name
        )
        for column, pair in zip(st.columns(_PAIRS), pairs, strict=False):
            for slide, region, tag, colour in (
                (query, pair.first.region, "Query", theme.QUERY),
                (hit, pair.second.region, f"score {pair.score:.2f}", SIMILAR_TISSUE),
            ):
                size = captions.extent(region, slide.mpp) if region else "Its place is unknown"
                card = Card(
                    slide.label or captions.NO_LABEL,
                    [slide.slide_id, size],
                    tag=tag,
                    tag_colour=colour,
                    generated=slide.generated,
                )
                with column:
                    show_card(reach.with_region(card, archive, slide, region) if region else card)
