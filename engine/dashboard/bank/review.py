"""The predictions that most need a pathologist's eye."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, urls, wording
from engine.dashboard.cards import small_picture
from engine.dashboard.choices import choose_site
from engine.dashboard.navigation import go
from engine.dashboard.paging import page_of
from engine.dashboard.search.asking import find_cases
from engine.naming import folded
from engine.records.cases import BankSlide, CaseOptions, ModelSummary, Prediction

_ROWS_A_PAGE = 8


def show_review(archive: Archive, model: ModelSummary | None, entries: Sequence[BankSlide]) -> None:
    """A page of slides, each with a way to confirm or correct its label."""
    if model is None:
        parts.empty_state(
            "Nothing is predicted yet", "Train the model, then review its doubts here."
        )
        return
    entries = _to_review(_narrowed(entries))
    if not entries:
        parts.empty_state("Nothing to review", "Every prediction agrees with a confirmed label.")
        return
    parts.remark(f"{wording.count(len(entries), 'slide')}, the least sure first")
    rows = st.container(gap="xsmall")
    shown = page_of(entries, _ROWS_A_PAGE, key="review")
    ids = [entry.slide_id for entry in shown]
    predictions = archive.cases.predictions(model.embedding_set, slide_ids=ids)
    for entry in shown:
        with rows, st.container(horizontal=True, vertical_alignment="center", border=True):
            _show_row(archive, model, entry, predictions[entry.slide_id])


def _to_review(entries: Sequence[BankSlide]) -> list[BankSlide]:
    """Slides whose prediction is unconfirmed or contradicted, least confident first."""
    open_questions = [one for one in entries if one.disputed or not one.label]
    return sorted(open_questions, key=lambda entry: (_confidence(entry), entry.slide_id))


def _confidence(entry: BankSlide) -> float:
    return entry.held_out_confidence or entry.confidence or 0


def _narrowed(entries: Sequence[BankSlide]) -> Sequence[BankSlide]:
    with st.container(horizontal=True, vertical_alignment="center"):
        site = choose_site((entry.site for entry in entries), "review_site")
        if st.checkbox(
            "Only held-out predictions",
            help="Those made by a model that never saw the patient",
            key="review_unseen",
            persist_state="session",
        ):
            entries = [entry for entry in entries if entry.held_out_label]
    return [entry for entry in entries if site is None or folded(site) == folded(entry.site)]


def _show_row(archive: Archive, model: ModelSummary, entry: BankSlide, served: Prediction) -> None:
    prediction = Prediction(entry.fairest_label or served.label, _confidence(entry), served.unusual)
    slide = archive.slide(entry.slide_id)
    if slide.has_pixels:
        small_picture(urls.thumbnail(archive, slide, 160))
    with st.container(gap=None):
        parts.heading(slide.slide_id, wording.origin_of(slide), level=3, generated=slide.generated)
        taught = entry.slide_id in model.trained_on
        how = "held out" if entry.held_out_label else "a training slide"
        parts.remark(
            wording.joined(
                f"Predicted {prediction.label}, {wording.chance(prediction.confidence)} sure",
                f"confirmed as {entry.label}" if entry.label else "not confirmed",
                how if taught else None,
            )
        )
        if prediction.unusual:
            st.badge("Unusual: unlike the confirmed cases", color="orange")
        elif prediction.unsure:
            st.badge("Unsure", color="gray")
    # An unusual slide's predicted label is not offered, so that one click cannot confirm it.
    current = entry.label or (None if prediction.unusual else prediction.label)
    others = [name for name in model.report.classes if folded(name) != folded(current)]
    label = st.selectbox(
        "True label",
        [current, *others] if current else others,
        0 if current else None,
        placeholder="Choose or type a label",
        accept_new_options=True,
        label_visibility="collapsed",
        width=200,
        key=f"label-{slide.content_id}-{model.trained.timestamp()}-{current}",
    )
    unchanged = not label or folded(label) == folded(entry.label)
    action = "Change label" if entry.label else "Confirm"
    if st.button(action, key=f"confirm-{slide.content_id}", disabled=unchanged):
        archive.cases.bank.confirm(slide.slide_id, label, embedding_set=model.embedding_set)
        st.rerun()
    if st.button("Similar cases", key=f"similar-{slide.content_id}"):
        options = CaseOptions(same_site=True, embedding_set=model.embedding_set)
        find_cases(archive, slide, options)
    if slide.has_pixels and st.button("Open", key=f"open-{slide.content_id}"):
        go(archive, "archive", slide=slide.slide_id)
