"""Measuring a concept, and what was measured: by group, and slide by slide."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, urls, wording
from engine.dashboard.cards import Card, card_button
from engine.dashboard.concepts import words
from engine.dashboard.concepts.address import open_concept
from engine.dashboard.concepts.shares import show_shares
from engine.dashboard.concepts.trust import show_trust
from engine.dashboard.paging import page_of
from engine.figures import captions
from engine.progress import Progress
from engine.records.concepts import Concept, Measurement, MeasureReport

_A_PAGE = 12


def show_measurements(archive: Archive, concept: Concept) -> None:
    """The stored measurements or, until they are up to date, an estimate that was asked for."""
    found = archive.concepts.results.by_slide(concept.name)
    current = [one for one in found if not one.out_of_date]
    estimate = _offer_measuring(archive, concept, found)
    with parts.showing_errors():
        show_trust(archive, concept)
    if estimate:
        found = [one for one in estimate.measurements if one.concept == concept.name]
        parts.notice("These are rough estimates, and are not kept. Measure for figures to report.")
    elif not found:
        parts.empty_state(
            "The figures appear here",
            "Measure reads every slide, and takes about as long as adding them did. You may close "
            "the tab meanwhile. A quick estimate takes a moment.",
        )
        return
    elif stale := len(found) - len(current):
        parts.notice(
            f"The figures of {wording.count(stale, 'slide')} are out of date: a concept or the "
            "slide has changed since. They are left out of the chart until you measure again.",
            "warning",
        )
    if unfamiliar := sum(one.unfamiliar and not one.out_of_date for one in found):
        parts.notice(
            f"No figure is given for {wording.count(unfamiliar, 'unfamiliar slide')}, unlike all "
            "that the concept was taught on. Open one, paint on it, and measure again.",
            "warning",
        )
    chart, gallery = st.columns(2, gap="large")
    with chart:
        show_shares(archive, concept, found)
    with gallery:
        _show_gallery(archive, concept, found)


def _offer_measuring(
    archive: Archive, concept: Concept, found: Sequence[Measurement]
) -> MeasureReport | None:
    """Gives the estimate, for as long as it is the best that is known."""
    versions = {one.name: one.version for one in archive.concepts.all()}
    others = [name for name in versions if name != concept.name]
    before = [name for name in others if found and name in found[-1].measured_with]
    with st.container(horizontal=True, vertical_alignment="center"):
        buttons, together = st.container(horizontal=True, width="content"), []
        if others:
            together = st.multiselect(
                "Together with",
                others,
                before,
                placeholder="Together with other concepts",
                label_visibility="collapsed",
                width=380,
                key=f"together-{concept.name}-{before}",
            )
        if together:
            parts.remark("Measured together, they compete, and no tissue counts twice.")
    names = [concept.name, *together]
    due, title = archive.concepts.due(names), f"Measuring {', '.join(sorted(names))}"
    busy = any(job.title == title for job in archive.jobs.latest(0))
    label = f"Measure {wording.count(due, 'slide')}" if due > 0 else "All slides are measured"
    if buttons.button(label, type="primary", disabled=busy or due < 1, key="measure"):
        job_status.start(archive, title, archive.concepts.measure, names)
    if due < 1:
        return None
    slides = [(one.slide_id, one.content_id, one.mpp) for one in archive.slides()]
    served = archive.sets.serving("similar")
    basis = archive.path, served, slides, [(name, versions[name]) for name in names]
    if buttons.button(
        "Quick estimate", help="Rough figures from stored vectors. They are not kept"
    ):
        bar = st.progress(0.0)

        def show(progress: Progress) -> None:
            bar.progress(progress.fraction)

        report = archive.concepts.estimate(names, on_progress=show)
        st.session_state["concept_estimate"] = basis, report
        bar.empty()
    made_from, kept = st.session_state.get("concept_estimate", (None, None))
    return kept if made_from == basis else None


def _show_gallery(archive: Archive, concept: Concept, found: Sequence[Measurement]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading("Slides", level=2)
        orders = ["Most first", "Least first"]
        orders += [words.UNFAMILIAR] * any(one.unfamiliar for one in found)
        order = st.selectbox("Order", orders, label_visibility="collapsed", width=190)
    sign, unfamiliar_first = (1 if order == "Least first" else -1), order == words.UNFAMILIAR
    ranked = sorted(found, key=lambda one: (one.unfamiliar != unfamiliar_first, sign * one.share))
    grid = st.grid(4, min_column_width=135)
    for number, one in enumerate(page_of(ranked, _A_PAGE, key=f"measured-{order}"), 1):
        with grid:
            key = f"measured-{parts.key_of(one.slide_id)}"
            if card_button(_card(archive, concept, one), f"Open slide {number}", key=key):
                open_concept(archive, concept.name, slide=one.slide_id)


def _card(archive: Archive, concept: Concept, one: Measurement) -> Card:
    slide, picture = archive.slide(one.slide_id), None
    if slide.has_pixels and one.trusted:
        picture = urls.concept_thumbnail(archive, slide, concept, one.estimate)
    elif slide.has_pixels:
        picture = urls.thumbnail(archive, slide, 320)
    tag, figures = "about " * one.estimate + words.percent(one.share), words.amount(one)
    if not one.trusted:
        tag, figures = "?", "Out of date" if one.out_of_date else words.UNFAMILIAR
    lines = [slide.label or captions.NO_LABEL, figures]
    colour = "#ffffff" if one.trusted else "#ffc400"
    return Card(slide.slide_id, lines, picture, None, tag, colour, slide.generated)
