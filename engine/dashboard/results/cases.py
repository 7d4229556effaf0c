"""The results of a search for a whole slide: its prediction, attention and similar cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import streamlit as st

from engine.archive import Archive
from engine.dashboard import charts, parts, reach, theme, viewer, wording
from engine.dashboard.cards import Card, card_button, show_card
from engine.dashboard.layers import heat_picture
from engine.dashboard.results.case_exports import case_downloads
from engine.dashboard.results.case_words import diagnosis, diagnosis_doubts
from engine.dashboard.results.pairs import show_pairs
from engine.dashboard.results.title_bar import title_bar
from engine.dashboard.search.asking import find_cases
from engine.dashboard.search.by_slide import FILTER_NAMES
from engine.dashboard.slides.listing import slide_card
from engine.figures import captions
from engine.figures.drawing import SIMILAR_TISSUE
from engine.naming import folded
from engine.records.cases import CaseHit, CaseOptions, CaseResult, doubts_text
from engine.records.searches import CaseSearch
from engine.records.slides import SlideInfo


def show_case_search(archive: Archive, search_id: str, search: CaseSearch) -> None:
    """A whole page of results."""
    result = search.filtered
    query = archive.slide(result.slide_id) if result.slide_id else None
    choices = (st.query_params.get("case"), result.slide_id, *(hit.slide_id for hit in result.hits))
    opened = next((name for name in choices if name in search.slide_ids), None)
    detail = "only the slide's own site" if search.same_site else ""
    title_bar(archive, search_id, search.title, detail, case_downloads(archive, search))

    cards, stage = st.columns([9, 11], gap="medium")
    with cards:
        _show_prediction(result, query)
        with st.grid(3, min_column_width=165) as grid:
            tag = captions.joined("Query", doubts_text(result.unusual, result.unsure))
            if query:
                card = replace(slide_card(archive, query), tag=tag, tag_colour=theme.QUERY)
                _open_on_click(card, query, opened, "the query", "query")
            else:
                name, lines = Path(result.query).name, ["Not kept in the archive"]
                show_card(Card(name, lines, tag=tag, tag_colour=theme.QUERY))
            if result.probabilities:
                with grid.cell(column_span=2):
                    chart = charts.shares_chart(result.probabilities)
                    st.altair_chart(chart, alt="The chance of each diagnosis")
        title = FILTER_NAMES[search.filter] if result.predicted_label else "Similar cases"
        _show_hits(archive, title, result.hits, opened, "filtered")
        if result.predicted_label:
            _show_hits(archive, "With no filter", search.plain.hits, opened, "plain")
        for note in result.notes:
            parts.notice(note, "warning")
    if opened:
        with stage, st.container(key="ss-sticky", gap="xsmall"):
            _show_case(archive, archive.slide(opened), search, query)


def _show_prediction(result: CaseResult, query: SlideInfo | None) -> None:
    if result.unusual:
        parts.notice(
            "Unusual: this slide is unlike the bank's known cases, so trust neither a predicted "
            "diagnosis nor the similar cases.",
            "warning",
        )
    if result.predicted_label is None or result.confidence is None:
        return
    sentences = [f"Predicted: {result.predicted_label}, {wording.chance(result.confidence)} sure."]
    if result.unsure:
        sentences.append("Unsure: the model is too divided to go by.")
    confirmed = query.value(result.target) if query else None
    contradicted = bool(confirmed) and folded(confirmed) != folded(result.predicted_label)
    if contradicted:
        sentences.append(f"It is confirmed as {confirmed}.")
    if result.trained_on:
        sentences.append("The model learnt from this slide, so this is no independent opinion.")
    doubtful = result.unsure or result.unusual or contradicted
    parts.notice(" ".join(sentences), "warning" if doubtful else "plain")


def _show_hits(
    archive: Archive, title: str, hits: Sequence[CaseHit], opened: str | None, key: str
) -> None:
    parts.heading(title, level=3)
    with st.grid(4, min_column_width=165):
        for rank, hit in enumerate(hits, 1):
            slide = archive.slide(hit.slide_id)
            card = replace(
                slide_card(archive, slide),
                title=diagnosis(hit),
                lines=[slide.slide_id, captions.joined(f"score {hit.score:.2f}", slide.site)],
                tag=captions.joined(str(rank), diagnosis_doubts(hit)),
                tag_colour=SIMILAR_TISSUE,
            )
            _open_on_click(card, slide, opened, f"{key} case {rank}", f"{key}-{rank}")


def _open_on_click(card: Card, slide: SlideInfo, opened: str | None, name: str, key: str) -> None:
    selected = slide.slide_id == opened
    if card_button(card, f"Open {name}", key=key, selected=selected):
        st.query_params["case"] = slide.slide_id
        st.rerun()


def _show_case(
    archive: Archive, slide: SlideInfo, search: CaseSearch, query: SlideInfo | None
) -> None:
    parts.slide_heading(slide)
    is_query, set_name = slide == query, search.filtered.embedding_set
    with st.container(horizontal=True, vertical_alignment="center"):
        trained = search.filtered.predicted_label is not None
        attend = trained and st.toggle(
            "Attention map", True, help="The tissue on which the model's opinion rests"
        )
        st.space("stretch")
        comparable = query and not is_query and query.has_pixels and slide.has_pixels
        if (
            query
            and comparable
            and st.button(
                "Matching patches",
                icon=":material/compare:",
                help="This case's tissue beside the query's, where they are most alike",
            )
        ):
            show_pairs(archive, query, slide, set_name)
        onward = st.button(
            "Search from here",
            icon=":material/search:",
            type="primary",
            help="Find the cases that resemble this one",
            disabled=is_query,
        )
    with st.container():
        attention = None
        if attend:
            with parts.showing_errors():
                attention = archive.cases.patches.attention(slide.slide_id, embedding_set=set_name)
        if slide.has_pixels:
            reach.warn_if_unreadable(archive, slide)
            layer = None
            if attention and attention.boxes is not None:
                squares = np.column_stack([attention.boxes, attention.weights])
                layer = viewer.Layer.of(*heat_picture(squares), "Less to more attention")
            viewer.show_slide(archive, slide, key="case", layer=layer)
        else:
            parts.no_pixels()
            if attention:
                chart = charts.attention_chart(attention.weights, attention.boxes)
                st.altair_chart(chart, alt="The attention that each patch gets")
    if onward:
        k = max(len(search.plain.hits), 1)
        find_cases(
            archive, slide, CaseOptions(k, search.filter, search.same_site, embedding_set=set_name)
        )
