"""Why two slides are alike: the patches of each that match best."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, theme, urls, wording
from engine.dashboard.cards import Card, show_card
from engine.records import SlideRecord

_PAIRS = 5


@st.dialog("The patches that match best", width="large")
def show_pairs(archive: Archive, query: SlideRecord, hit: SlideRecord, set_name: str) -> None:
    """The query's patches in a row, each over its match in the hit."""
    with parts.showing_errors():
        pairs = archive.cases.patches.pairs(
            query.slide_id, hit.slide_id, count=_PAIRS, embedding_set=set_name
        )
        for column, pair in zip(st.columns(_PAIRS), pairs, strict=False):
            for slide, region, tag, colour in (
                (query, pair.first.region, "Query", theme.QUERY),
                (hit, pair.second.region, f"score {pair.score:.2f}", theme.SIMILAR_TISSUE),
            ):
                size = wording.extent(region, slide.mpp) if region else "Its place is unknown"
                card = Card(
                    slide.label or wording.NO_LABEL,
                    [slide.slide_id, size],
                    picture=urls.crop(archive, slide, region) if region else None,
                    inset=urls.locator(archive, slide, region, False) if region else None,
                    tag=tag,
                    tag_colour=colour,
                    generated=slide.generated,
                )
                with column:
                    show_card(card)
