"""The results of a region search: the query and its hits as cards, beside a viewer."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import charts, parts, reach, theme, urls, wording
from engine.dashboard.cards import Card, card_button, show_card
from engine.dashboard.choices import column_values
from engine.dashboard.results import exports
from engine.dashboard.results.grouping import Answer, Group, RankedHit, sort_hits
from engine.dashboard.results.hit_view import show_hit
from engine.dashboard.results.title_bar import title_bar
from engine.dashboard.search.filters import described
from engine.naming import folded
from engine.records.regions import SlideFilter
from engine.records.searches import RegionSearch
from engine.wording import some_of

_CARD_WIDTH = 165


def show_region_search(archive: Archive, search_id: str, search: RegionSearch) -> None:
    """A whole page of results."""
    answer = sort_hits(archive, search)
    detail = wording.joined(
        f"{wording.count(len(answer.ranked), 'result')} in {search.result.seconds:.1f} s",
        described(search.options),
    )
    downloads = (
        exports.region_downloads(archive, search_id, search.title, answer) if answer.ranked else []
    )
    title_bar(archive, search_id, search.title, detail, downloads)
    opened = _opened_hit(answer)
    cards, stage = st.columns([9, 11], gap="medium")
    with cards:
        _show_verdict(archive, search, answer)
        with st.grid(4, min_column_width=_CARD_WIDTH):
            show_card(_query_card(archive, search_id, search))
            for one in answer.same + answer.likely:
                _hit_card(archive, one, opened)
            _show_diagnoses(answer.others)
        for group in (answer.others, answer.own):
            _show_group(archive, group, opened)
        told = tuple(f"{one.slide.slide_id} could not be checked" for one in answer.likely)
        for note in search.result.notes:
            if not note.startswith(told):
                parts.notice(note, "warning")
    if opened:
        with stage, st.container(key="ss-sticky", gap="xsmall"):
            show_hit(archive, search_id, search, opened, answer.ranked)


def _opened_hit(answer: Answer) -> RankedHit | None:
    by_rank = {str(one.rank): one for one in answer.ranked}
    return by_rank.get(st.query_params.get("hit", ""), by_rank.get("1"))


def _show_verdict(archive: Archive, search: RegionSearch, answer: Answer) -> None:
    slides = {one.slide.slide_id: one.slide for one in answer.ranked}
    causes = {
        name: cause
        for name, slide in slides.items()
        if (cause := archive.pictures.why_unreadable(slide.slide_id))
    }
    for name in dict.fromkeys(one.slide.slide_id for one in answer.likely):
        if cause := causes.pop(name, None):
            state = f"cannot be read, so its pixels were not compared. {cause}"
        else:
            state = "could not be read at the time. Search again to compare its pixels."
        what = _what(answer.likely).capitalize()
        parts.notice(f"{what} likely from {name}, whose file {state}", "warning")
    if causes:
        first = next(iter(causes.values()))
        parts.notice(f"{some_of(causes)} cannot be read. {first}", "warning")
    if answer.same:
        places = ", ".join(dict.fromkeys(one.slide.slide_id for one in answer.same))
        parts.notice(f"Same tissue: {_what(answer.same)} from {places}. The pixels agree.", "good")
    elif not answer.ranked:
        parts.notice("No slide passes the filters. Loosen them and search again.", "warning")
    elif search.source is None and not answer.likely:
        where = "the archive" if search.options.only == SlideFilter() else "the filtered slides"
        where = "the slides that can be read" if causes else where
        parts.notice(f"This very tissue was not found in {where}. These regions only look like it.")


def _what(places: list[RankedHit]) -> str:
    shown = {one.hit.part for one in places}
    if None in shown:
        return "this picture is"
    return "part of this picture is" if len(shown) == 1 else "parts of this picture are"


def _query_card(archive: Archive, search_id: str, search: RegionSearch) -> Card:
    mpp = search.result.query_mpp
    size = wording.joined(
        "{} × {} px".format(*search.size), wording.magnification(mpp) if mpp else ""
    )
    picture = urls.query_image(archive, search_id)
    if search.source is None:
        return Card("Your query", [search.title, size], picture, None, "Query", theme.QUERY)
    slide = archive.slide(search.source.slide_id)
    title, lines = slide.label or wording.NO_LABEL, [slide.slide_id, size]
    return Card(title, lines, picture, None, "Query", theme.QUERY, slide.generated)


def _show_diagnoses(group: Group) -> None:
    if any(one.slide.label and not one.hit.weak for one in group.hits):
        with st.container(gap="xxsmall"):
            parts.remark("Similar cases, by diagnosis")
            # Once a patient, or several poor hits on one slide would outvote the best.
            strong = [one.slide for one in group.hits if not one.hit.weak]
            cases = dict.fromkeys((slide.patient_key, folded(slide.label)) for slide in strong)
            spelt = {folded(name): name for name in column_values(strong, "label")}
            labels = [spelt.get(label, wording.NO_LABEL) for _, label in cases]
            st.altair_chart(charts.tally_chart(labels), alt="The diagnoses of the similar cases")


def _show_group(archive: Archive, group: Group, opened: RankedHit | None) -> None:
    if not group.hits:
        return
    unknown = any(one.slide.patient is None for one in group.hits)
    detail = "patients are not recorded" if unknown else "numbered by rank among all hits"
    parts.heading(group.title, detail, level=3)
    with st.grid(4, min_column_width=_CARD_WIDTH):
        for one in group.hits:
            _hit_card(archive, one, opened)


def _hit_card(archive: Archive, one: RankedHit, opened: RankedHit | None) -> None:
    hit, slide = one.hit, one.slide
    kind = "Same" if hit.same_tissue else "Likely" if hit.unchecked else None
    card = Card(
        title=slide.label or wording.NO_LABEL,
        lines=[slide.slide_id, one.measures],
        tag=wording.joined(str(one.rank), kind),
        tag_colour=theme.outline_colour(hit.same_tissue),
        generated=slide.generated,
    )
    card = reach.with_region(card, archive, slide, hit.region, hit.same_tissue)
    if card_button(card, f"Open hit {one.rank}", key=f"hit-{one.rank}", selected=one is opened):
        st.query_params["hit"] = str(one.rank)
        st.rerun()
