"""A concept on one slide: its overlay, its figures, and the brush that teaches it."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, reach, theme, viewer
from engine.dashboard.choices import choose_slide
from engine.dashboard.concepts import overlay, words
from engine.dashboard.concepts.address import concept_called
from engine.dashboard.concepts.brush import Brush
from engine.dashboard.concepts.trust import show_trust
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.records.concepts import Concept, Example, Measurement
from engine.records.slides import SlideInfo

_NOT_THIS = "#1c1b22"
_TOOLS = ("move", "brush", "polygon", "eraser")
_PLACES = ("ss-trouble", "ss-figures", "ss-settings", "ss-trust")
_HEIGHT = "calc(100dvh - var(--ss-above-viewer, 205px))"


def show_on_slide(archive: Archive, name: str) -> None:
    """The concept need not exist yet: the first stroke makes it."""
    controls, stage = st.container(key="ss-painting").columns([1, 3], gap="medium")
    with controls:
        slide = _choose_slide(archive.slides(), concept_called(archive, name))
        # Messages stand beside the viewer: above it, they would move the slide under the brush.
        trouble, figures, settings, trust = (st.container(key=key) for key in _PLACES)
    key = f"concept-{abs(hash((archive.path, name, slide.slide_id, slide.content_id)))}"
    brush: Brush = st.session_state.setdefault(f"brush-{key}", Brush(archive, name, slide))
    viewer.take_strokes(key, brush.use)
    concept, layer = concept_called(archive, name), None
    examples = _examples_on(slide, concept)
    asked = (one.place for one in examples if one.example_id == st.query_params.get("example"))
    focus = next((place.region for place in asked if place), None)
    measured = _measurement(archive, concept, slide) if concept else None
    with figures:
        _show_figures(name, concept, measured)
    if not slide.has_pixels:
        with stage:
            parts.no_pixels()
        return
    with trouble:
        reach.warn_if_unreadable(archive, slide)
    if concept and concept.count("like"):
        with settings:
            threshold = _choose_threshold(archive, concept)
            if not st.toggle(
                "Show the examples",
                not measured or bool(focus),
                key=f"shown-{key}-{bool(measured)}",
            ):
                examples = []
        with trouble, parts.showing_errors():
            layer = _layer(archive, concept, brush, threshold)
    with trouble:
        for refusal in dict.fromkeys(brush.refusals):
            parts.notice(refusal, "error")
    colours = {"like": words.colour_of(concept) if concept else theme.QUERY, "unlike": _NOT_THIS}
    pen = viewer.Pen(
        (*_TOOLS, "sharpen") if layer and not measured else _TOOLS,
        # Someone who comes to look at a measurement must not spoil it by trying to pan.
        "move" if measured else "brush",
        [viewer.Ink("This is it", colours["like"]), viewer.Ink("Not this", colours["unlike"])],
        can_undo=brush.can_undo,
    )
    with stage:
        viewer.show_slide(
            archive,
            slide,
            key=key,
            outlines=[viewer.Outline(brush.sharp, "#ffffff", faint=True)] if brush.sharp else [],
            shapes=[viewer.Shape(one.place, colours[one.verdict]) for one in examples if one.place],
            pen=pen,
            focus=focus,
            layer=layer,
            height=_HEIGHT,
        )
    brush.refusals.clear()
    if concept and concept.count("like"):
        with trust, parts.showing_errors():
            show_trust(archive, concept)


def _choose_slide(slides: Sequence[SlideInfo], concept: Concept | None) -> SlideInfo:
    """At first, one that it was taught on."""
    ids = [slide.slide_id for slide in slides]
    liked = [one.place for one in (concept.examples if concept else ()) if one.verdict == "like"]
    if "slide" not in st.query_params:
        first = max(slides, key=lambda slide: slide.has_pixels).slide_id
        st.query_params["slide"] = next((place.slide_id for place in liked if place), first)
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False, gap="xsmall"):
        slide = choose_slide(slides, key="concept_slide")
        st.query_params["slide"] = slide.slide_id
        following = {"slide": ids[(ids.index(slide.slide_id) + 1) % len(ids)]}
        st.button("Next", disabled=len(ids) < 2, on_click=st.query_params.update, args=[following])
    return slide


def _examples_on(slide: SlideInfo, concept: Concept | None) -> list[Example]:
    asked = st.query_params.get("example")
    return [
        one
        for one in (concept.examples if concept else ())
        if one.place and one.place.slide_id == slide.slide_id and one.verdict != "ignore"
        if one.source != "archive" or one.example_id == asked
    ]


def _measurement(archive: Archive, concept: Concept, slide: SlideInfo) -> Measurement | None:
    current = (
        one for one in archive.concepts.results.by_slide(concept.name) if not one.out_of_date
    )
    return next((one for one in current if one.slide_id == slide.slide_id), None)


def _show_figures(name: str, concept: Concept | None, measured: Measurement | None) -> None:
    if not (concept and concept.count("like")):
        parts.notice(f"Paint over some {name}. Scroll to zoom. Similar tissue is coloured at once.")
    elif measured is None and not concept.count("unlike"):
        parts.notice("Where the colour is wrong, choose Not this and paint there.")
    elif measured is None:
        parts.notice("Correct the colour on a few patients' slides, then go to Measure.")
    elif measured.unfamiliar:
        parts.notice(
            "Unfamiliar: this slide is unlike all that the concept was taught on, so it gets no "
            "figure and its colour is a guess. Paint on it, and measure again.",
            "warning",
        )
    else:
        with st.container(gap=None):
            st.metric(
                "Share of the tissue",
                words.percent(measured.share),
                help="Glass, pen and large holes are not tissue. A focus is one connected piece",
            )
            largest = measured.largest_focus_mm2
            longer = f"largest {words.area(largest)}" if largest else None
            parts.remark(captions.joined(words.amount(measured), longer))


def _choose_threshold(archive: Archive, concept: Concept) -> float:
    threshold = st.slider(
        "Threshold",
        0.05,
        0.95,
        concept.threshold,
        0.05,
        help="Higher takes in only the surest tissue",
        key=f"threshold-{concept.name}-{concept.threshold}",
    )
    if round(threshold, 3) != concept.threshold and st.button(
        "Keep this threshold", help="Until then it changes only this picture", width="stretch"
    ):
        archive.concepts.amend(concept.name, threshold=threshold)
        st.rerun()
    return threshold


def _layer(archive: Archive, concept: Concept, brush: Brush, threshold: float) -> viewer.Layer:
    with st.spinner("Looking closely" if brush.sharp else "Learning", show_time=True):
        try:
            scores = overlay.scores_on(archive, concept, brush.slide, brush.sharp)
        except SlideScoutError:
            brush.sharp = None
            raise
    if brush.sharp and scores.estimate:
        brush.sharp = None
        parts.notice("That is too much to sharpen while you wait. Zoom in on the tissue first.")
    return overlay.layer_of(scores, concept, threshold)
