"""The results of a region search: the query and its hits as cards, beside a viewer."""

from dataclasses import replace

import streamlit as st

from engine.archive import Archive
from engine.dashboard import charts, parts, reach, theme, urls, wording
from engine.dashboard.cards import Card, frame_microns, show_card
from engine.dashboard.choices import column_values
from engine.dashboard.concepts.address import concept_called, open_concept
from engine.dashboard.concepts.examples import concept_card
from engine.dashboard.results import exports, hit_list, steering
from engine.dashboard.results.adding import offer_example
from engine.dashboard.results.grouping import Answer, Group, RankedHit, sort_hits
from engine.dashboard.results.hit_view import show_hit
from engine.dashboard.results.saving import offer_saving
from engine.dashboard.results.title_bar import title_bar
from engine.dashboard.results.verdict import show_verdict
from engine.dashboard.search.filters import described, option_fields
from engine.figures import captions
from engine.limits import MAX_HITS
from engine.naming import folded
from engine.records.searches import RegionSearch


def show_region_search(archive: Archive, search_id: str) -> None:
    """A whole page of results."""
    search = steering.brought_up_to_date(archive, search_id)
    answer = sort_hits(archive, search)
    noun = "weak hit" if {one.hit.weak for one in answer.ranked} == {True} else "hit"
    detail = f"{wording.count(len(answer.ranked), noun)} in {search.result.seconds:.1f} s"
    downloads = exports.region_downloads(archive, search_id, search, answer)
    room = title_bar(archive, search_id, search.title, detail, downloads)
    with room, st.container(horizontal=True, width="content"):
        if not search.concept:
            offer_saving(archive, search_id, search)
        elif st.button("Open the concept", icon=":material/brush:"):
            open_concept(archive, search.concept)
        _show_filters(archive, search_id, search)
    cards, stage = st.columns([9, 11], gap="medium")
    with cards:
        with st.container(gap="xsmall"):
            show_verdict(archive, search, answer)
            shown = answer.ranked
            if search.result.nothing_alike and not st.toggle(
                "Show the nearest anyway", key=f"nearest-{search_id}"
            ):
                shown = [one for one in shown if not one.hit.weak]
        by_rank = {str(one.rank): one for one in shown}
        opened = by_rank.get(st.query_params.get("hit", ""), next(iter(shown), None))
        _show_question(archive, search_id, search, answer, opened)
        for group in (answer.others, answer.own):
            hits = [one for one in group.hits if str(one.rank) in by_rank]
            _show_group(archive, search_id, search, Group(group.title, hits), opened)
        if search.options.k <= len(shown) < MAX_HITS:
            more = search_id, steering.longer
            st.button("Load more", width="stretch", on_click=steering.ask_for, args=more)
    if opened:
        with stage, st.container(key="ss-sticky", gap="xsmall"):
            if "hit" in st.query_params:
                # Only a phone shows it: there the viewer covers the list.
                st.button(
                    "Back to the list",
                    icon=":material/arrow_back:",
                    key="ss-back",
                    on_click=_close_hit,
                )
            show_hit(archive, search_id, search, opened, shown)


def _close_hit() -> None:
    st.query_params.pop("hit", None)


def _show_filters(archive: Archive, search_id: str, search: RegionSearch) -> None:
    # A new key gives fresh fields, and closes the old ones, which would cover the answer.
    applied = st.session_state.get(f"applied-{search_id}", 0)
    key = f"filters-{search_id}-{applied}-{abs(hash(search.options))}"
    with st.popover("Filters", icon=":material/filter_list:", key=key):
        picture, concept = not (search.source or search.concept), bool(search.concept)
        read = option_fields(archive, search.options, picture=picture, key=key, concept=concept)
        if st.button("Apply", type="primary", width="stretch"):
            with parts.showing_errors():
                chosen = read()
                steering.ask_for(
                    search_id,
                    lambda now: replace(chosen, k=now.k, like=now.like, unlike=now.unlike),
                )
                st.session_state[f"applied-{search_id}"] = applied + 1
                st.rerun()


def _show_question(
    archive: Archive, search_id: str, search: RegionSearch, answer: Answer, opened: RankedHit | None
) -> None:
    with st.container(gap="xsmall"):
        with st.grid(hit_list.COLUMNS, min_column_width=hit_list.CARD_WIDTH):
            if not search.concept:
                show_card(_query_card(archive, search_id, search))
            elif concept := concept_called(archive, search.concept):
                show_card(concept_card(archive, concept, "The concept"))
            for one in answer.same + answer.likely:
                hit_list.show_hit_card(archive, one, opened)
            _show_diagnoses(answer.others)
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            with st.container(gap=None):
                if filters := described(search.options):
                    parts.remark(f"Filters: {filters}")
                if opened:
                    aim = "teach the concept" if search.concept else "rank again"
                    parts.remark(f"Tick ✓ or cross ✕ a hit to {aim}.")
            if not search.concept:
                offer_example(archive, search_id)
        hit_list.show_examples(archive, search_id, search)
        if steering.of_one_patient(search.options):
            st.button(
                "Back to all patients",
                icon=":material/arrow_back:",
                on_click=steering.ask_for,
                args=(search_id, steering.of_all_patients),
            )


def _query_card(archive: Archive, search_id: str, search: RegionSearch) -> Card:
    mpp = search.result.query_mpp
    size = captions.joined(
        "{} × {} px".format(*search.size), captions.magnification(mpp) if mpp else ""
    )
    picture = urls.query_image(archive, search_id)
    card = Card("Your query", [search.title, size], picture, None, "Query", theme.QUERY)
    card = replace(card, microns=frame_microns(*search.size, mpp))
    if search.source is None:
        return card
    slide = archive.slide(search.source.slide_id)
    title, lines = slide.label or captions.NO_LABEL, [slide.slide_id, size]
    card = replace(card, title=title, lines=lines, generated=slide.generated, shape=search.source)
    if slide.has_pixels:
        return card
    return reach.with_region(replace(card, microns=None), archive, slide, search.source.region)


def _show_diagnoses(group: Group) -> None:
    if any(one.hit.by_label for one in group.hits):
        # One guess of the label would look like a unanimous vote.
        parts.remark("The diagnoses are not counted, since labels chose these hits.")
    elif any(one.slide.label and not one.hit.weak for one in group.hits):
        with st.container(gap="xxsmall"):
            parts.remark("Similar cases, by diagnosis")
            # Once a patient, or several poor hits on one slide would outvote the best.
            strong = [one.slide for one in group.hits if not one.hit.weak]
            cases = dict.fromkeys((slide.patient_key, folded(slide.label)) for slide in strong)
            spelt = {folded(name): name for name in column_values(strong, "label")}
            labels = [spelt.get(label, captions.NO_LABEL) for _, label in cases]
            st.altair_chart(charts.tally_chart(labels), alt="The diagnoses of the similar cases")


def _show_group(
    archive: Archive,
    search_id: str,
    search: RegionSearch,
    group: Group,
    opened: RankedHit | None,
) -> None:
    if group.hits:
        unknown = any(one.slide.patient is None for one in group.hits)
        with st.container(gap="xxsmall"):
            parts.heading(group.title, "patients are not recorded" if unknown else "", level=3)
            if any(one.hit.weak for one in group.hits):
                parts.remark("A score runs from 0 to 1. A weak hit is a poor match.")
            offer_more = not steering.of_one_patient(search.options)
            marker = steering.marker(archive, search_id, search)
            hit_list.show_patients(archive, search_id, group.hits, opened, offer_more, marker)
