"""The regions that a concept is least sure of, to be answered one after another."""

import threading
from dataclasses import dataclass, field, replace

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, theme, viewer, wording
from engine.dashboard.concepts.trust import show_trust
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.limits import MAX_HITS
from engine.records.concepts import Concept
from engine.records.regions import SlideRegion

_A_ROUND = 6
"""After so many answers, it learns from them before it asks more."""
_SURROUNDINGS = 1.6


@dataclass
class Round:
    """The places `waiting` for an answer, and those `answered`: yes, no, or None for skipped."""

    archive: Archive
    name: str
    waiting: list[SlideRegion] = field(default_factory=list)
    answered: dict[SlideRegion, bool | None] = field(default_factory=dict)
    refusal: str | None = None
    versions: dict[SlideRegion, str] = field(default_factory=dict)
    """The concept's, as each answer left it."""
    # A second key starts a run of the page while the first is still at work.
    lock: threading.Lock = field(default_factory=threading.Lock)

    def question(self) -> SlideRegion | None:
        """The place to ask about now."""
        with self.lock:
            unreadable = self.archive.pictures.why_unreadable
            known = {slide.slide_id for slide in self.archive.slides() if slide.has_pixels}
            self.waiting = [place for place in self.waiting if place.slide_id in known]
            if not self.waiting:
                count = min(2 * _A_ROUND + [*self.answered.values()].count(None), MAX_HITS)
                self.waiting = [
                    hit.place
                    for hit in self.archive.concepts.least_sure(self.name, count)
                    if hit.place not in self.answered and hit.slide_id in known
                    if not unreadable(hit.slide_id)
                ][:_A_ROUND]
            return next(iter(self.waiting), None)

    def answer(self, place: SlideRegion, liked: bool | None) -> None:
        """Teach by that answer, once however often the key was pressed."""
        with self.lock:
            if place not in self.waiting:
                return
            self.waiting.remove(place)
            self.answered[place] = None
            try:
                if liked is not None:
                    marks = [place] * liked, [place] * (not liked)
                    self.versions[place] = self.archive.concepts.teach(self.name, *marks).version
                    self.answered[place] = liked
            except SlideScoutError as error:
                self.refusal = str(error)

    def go_back(self) -> None:
        """Take back the last answer, and no other change that was made since."""
        with self.lock:
            if not self.answered:
                return
            place, _ = self.answered.popitem()
            self.waiting.insert(0, place)
            try:
                concept = self.archive.concepts.get(self.name)
                if self.versions.pop(place, None) == concept.version:
                    self.archive.concepts.undo(self.name)
                elif given := [one.example_id for one in concept.examples if one.place == place]:
                    self.archive.concepts.forget(self.name, given)
            except SlideScoutError as error:
                self.refusal = str(error)


def show_questions(archive: Archive, concept: Concept) -> None:
    """One region in its surroundings, with a key for each answer."""
    key = f"questions-{archive.path}-{concept.name}"
    asked: Round = st.session_state.setdefault(key, Round(archive, concept.name))
    controls, stage = st.container(key="ss-asking").columns([1, 3], gap="medium")
    answers, trouble = controls.container(), controls.container(key="ss-trouble")
    with trouble, st.spinner("Choosing what to ask"):
        place = asked.question()
        if asked.refusal:
            parts.notice(asked.refusal, "error")
            asked.refusal = None
    if place is None:
        parts.empty_state(
            "Nothing more to ask",
            "The regions that it doubts are answered, or on slides that cannot be shown.",
        )
        return
    slide = archive.slide(place.slide_id)
    with answers:
        with st.container(gap="xxsmall"):
            parts.heading(f"Is this {concept.name}?", level=2)
            parts.remark("Answer for most of the box. Skip it if it is mixed.")
        _offer_answers(asked, place)
        given = sum(liked is not None for liked in asked.answered.values())
        size = captions.extent(place.region, slide.mpp)
        parts.remark(
            captions.joined(slide.slide_id, size, f"{wording.count(given, 'answer')} so far")
        )
    with stage:
        box = place.region
        around = replace(box, width=box.width * _SURROUNDINGS, height=box.height * _SURROUNDINGS)
        viewer.show_slide(
            archive,
            slide,
            key="question",
            outlines=[viewer.Outline(box, theme.QUERY)],
            focus=around,
            height="calc(100dvh - var(--ss-above-viewer, 205px))",
        )
    with controls.container(key="ss-trust"), parts.showing_errors():
        show_trust(archive, concept)


def _offer_answers(asked: Round, place: SlideRegion) -> None:
    answers = ("Yes", "check", True), ("No", "close", False), ("Skip", "redo", None)
    with st.grid(2, min_column_width=110, gap="xsmall"):
        for label, icon, liked in answers:
            st.button(
                label,
                # Keyed by place, so that a late key cannot answer a question that was never seen.
                key=f"{label}-{parts.key_of(place.id)}",
                icon=f":material/{icon}:",
                shortcut=label[0],
                width="stretch",
                on_click=asked.answer,
                args=(place, liked),
            )
        st.button(
            "Back",
            icon=":material/undo:",
            shortcut="B",
            width="stretch",
            disabled=not asked.answered,
            on_click=asked.go_back,
        )
