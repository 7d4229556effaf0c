"""The predictions that most need a pathologist's eye."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.cases.results import BankEntry, ModelSummary
from engine.dashboard import parts, urls, wording
from engine.dashboard.bank.sites import unseen
from engine.dashboard.cards import small_picture
from engine.dashboard.navigation import go
from engine.dashboard.paging import page_of
from engine.dashboard.search.asking import find_cases
from engine.services.slide_search.options import CaseOptions

_ROWS_A_PAGE = 8


def show_review(archive: Archive, model: ModelSummary | None, entries: Sequence[BankEntry]) -> None:
    """A page of slides, each with a way to confirm or correct its label."""
    if model is None:
        parts.empty_state(
            "Nothing is predicted yet", "Train the model, then review its doubts here."
        )
        return
    entries = _to_review(_narrowed(model, entries))
    if not entries:
        parts.empty_state("Nothing to review", "Every prediction agrees with a confirmed label.")
        return
    parts.remark(f"{wording.count(len(entries), 'slide')}, the least sure first")
    rows = st.container(gap="xsmall")
    for entry in page_of(entries, _ROWS_A_PAGE, key="review"):
        with rows, st.container(horizontal=True, vertical_alignment="center", border=True):
            _show_row(archive, model, entry)


def _to_review(entries: Sequence[BankEntry]) -> list[BankEntry]:
    """Slides whose prediction is unconfirmed or contradicted, least confident first."""
    open_questions = [one for one in entries if one.predicted_label not in (None, one.label)]
    return sorted(open_questions, key=lambda entry: (entry.confidence, entry.slide_id))


def _narrowed(model: ModelSummary, entries: Sequence[BankEntry]) -> Sequence[BankEntry]:
    with st.container(horizontal=True, vertical_alignment="center"):
        site = st.selectbox(
            "Site",
            sorted({entry.site for entry in entries if entry.site}),
            None,
            placeholder="Every site",
            label_visibility="collapsed",
            width=220,
            key="review_site",
            persist_state="session",
        )
        if st.checkbox(
            "Only slides unseen by the model", key="review_unseen", persist_state="session"
        ):
            entries = unseen(model, entries)
    return [entry for entry in entries if site in (None, entry.site)]


def _show_row(archive: Archive, model: ModelSummary, entry: BankEntry) -> None:
    slide = archive.collection.slide(entry.slide_id)
    if slide.has_pixels:
        small_picture(urls.thumbnail(archive, slide, 160))
    with st.container(gap=None):
        parts.heading(slide.slide_id, wording.origin_of(slide), level=3, generated=slide.generated)
        parts.remark(
            wording.joined(
                f"Predicted {entry.predicted_label}, {wording.chance(entry.confidence or 0)} sure",
                f"confirmed as {entry.label}" if entry.label else "not confirmed",
                "a training slide" if entry.slide_id in model.trained_on else None,
            )
        )
    current = entry.label or entry.predicted_label or ""
    label = st.selectbox(
        "True label",
        list(dict.fromkeys([current, *model.report.classes])),
        accept_new_options=True,
        label_visibility="collapsed",
        width=200,
        key=f"label-{slide.content_id}-{model.trained.timestamp()}-{current}",
    )
    action = "Change label" if entry.label else "Confirm"
    if st.button(action, key=f"confirm-{slide.content_id}", disabled=label == entry.label):
        archive.cases.bank.confirm(slide.slide_id, label, embedding_set=model.embedding_set)
        st.rerun()
    if st.button("Similar cases", key=f"similar-{slide.content_id}"):
        options = CaseOptions(same_site=True, embedding_set=model.embedding_set)
        find_cases(archive, slide, options)
    if slide.has_pixels and st.button("Open", key=f"open-{slide.content_id}"):
        go(archive, "archive", slide=slide.slide_id)
