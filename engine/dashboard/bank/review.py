"""The review list, in which a label is confirmed, corrected or upheld with one click."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, urls, wording
from engine.dashboard.cards import small_picture
from engine.dashboard.choices import choose_site
from engine.dashboard.navigation import go
from engine.dashboard.paging import page_of
from engine.dashboard.search.asking import find_cases
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.naming import folded
from engine.records.cases import BankSlide, CaseOptions, ModelSummary, Prediction, ReviewItem
from engine.records.slides import SlideInfo

_ROWS_A_PAGE = 8


def show_review(archive: Archive, model: ModelSummary | None, entries: Sequence[BankSlide]) -> None:
    """A page of slides, each with the ways to settle its label."""
    if model is None:
        parts.empty_state(
            "Nothing is predicted yet", "Train the model, then review its doubts here."
        )
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        site = choose_site((entry.site for entry in entries), "review_site")
        held_out = _tick("Only held-out predictions", "By a model that never saw the patient")
        upheld = _tick("Show labels that were kept", "Those where you said that the model is wrong")
    bank, set_name = archive.cases.bank, model.embedding_set
    items = bank.review(set_name, site=site, held_out=held_out, upheld=upheld)
    # One line with or without an answer to undo, so that the rows stay under the pointer.
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-undo"):
        if not _offer_undo(archive, model) and items:
            parts.remark("Click the true label. An answer can be undone.")
    if not items:
        parts.empty_state("Nothing to review", "Every label here is confirmed, or has been kept.")
        return
    parts.remark(f"{wording.count(len(items), 'slide')}, the least sure first")
    rows = st.container(gap="xsmall")
    shown = page_of(items, _ROWS_A_PAGE, key=f"review-{archive.path}-{site}-{held_out}")
    served = archive.cases.predictions(set_name, slide_ids=[one.slide.slide_id for one in shown])
    for item in shown:
        slide = archive.slide(item.slide.slide_id)
        unusual = served[slide.slide_id].unusual
        with rows, st.container(border=True, gap="xsmall"):
            _describe(archive, model, item, slide, unusual)
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                _offer_answers(archive, model, item, slide, unusual)


def _tick(label: str, meaning: str) -> bool:
    return st.checkbox(label, help=meaning, key=f"review-{label}", persist_state="session")


def _describe(
    archive: Archive, model: ModelSummary, item: ReviewItem, slide: SlideInfo, unusual: bool
) -> None:
    entry, prediction = item.slide, Prediction(item.predicted_label, item.confidence, unusual)
    how = "held out" if entry.held_out_label else "a training slide"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if slide.has_pixels:
            small_picture(urls.thumbnail(archive, slide, 160))
        with st.container(gap=None):
            origin = wording.origin_of(slide)
            parts.heading(slide.slide_id, origin, level=3, generated=slide.generated)
            parts.remark(
                captions.joined(
                    f"Predicted {prediction.label}, {wording.chance(prediction.confidence)} sure",
                    f"confirmed as {entry.label}" if entry.label else "not confirmed",
                    how if slide.slide_id in model.trained_on else None,
                )
            )
            if prediction.unusual:
                st.badge("Unusual: unlike the confirmed cases", color="orange")
            elif prediction.unsure:
                st.badge("Unsure", color="gray")


def _offer_answers(
    archive: Archive, model: ModelSummary, item: ReviewItem, slide: SlideInfo, unusual: bool
) -> None:
    entry, key = item.slide, slide.content_id
    give = partial(_give, archive, model, entry)
    # An unusual slide's predictions are not offered, so that one click cannot confirm them.
    if not unusual and st.button(f"It is {parts.literal(item.predicted_label)}", f"agree-{key}"):
        give(item.predicted_label)
    if item.upheld:
        if st.button("Review it again", f"reopen-{key}"):
            archive.cases.bank.uphold(slide.slide_id, False, embedding_set=model.embedding_set)
            st.rerun()
    elif entry.label:
        if st.button(f"Model is wrong: keep {parts.literal(entry.label)}", f"wrong-{key}"):
            bank = archive.cases.bank
            uphold = partial(bank.uphold, slide.slide_id, embedding_set=model.embedding_set)
            uphold()
            _done(archive, model, entry, entry.label, partial(uphold, False))
    elif item.runner_up and not unusual:
        answer = f"Model is wrong: it is {parts.literal(item.runner_up)}"
        if st.button(answer, f"wrong-{key}"):
            give(item.runner_up)
    label = st.selectbox(
        "True label",
        [name for name in model.report.classes if folded(name) != folded(entry.label)],
        None,
        placeholder="Another label",
        accept_new_options=True,
        label_visibility="collapsed",
        width=190,
        key=f"label-{key}-{entry.label}",
    )
    if label and st.button("Save", f"confirm-{key}", type="primary"):
        give(label)
    st.space("stretch")
    if st.button("Similar cases", f"similar-{key}", type="tertiary", icon=":material/hub:"):
        find_cases(archive, slide, CaseOptions(same_site=True, embedding_set=model.embedding_set))
    if slide.has_pixels and st.button(
        "Open", f"open-{key}", type="tertiary", icon=":material/biotech:"
    ):
        go(archive, "archive", slide=slide.slide_id)


def _give(archive: Archive, model: ModelSummary, entry: BankSlide, label: str) -> None:
    settled = archive.cases.bank.settle(entry.slide_id, label, embedding_set=model.embedding_set)
    _done(archive, model, entry, settled.label, settled.undo)


def _done(
    archive: Archive, model: ModelSummary, entry: BankSlide, label: str, undo: Callable[[], object]
) -> None:
    st.session_state[_last(archive, model)] = archive.slide(entry.slide_id), label, undo
    st.rerun()


def _offer_undo(archive: Archive, model: ModelSummary) -> bool:
    """Show the last answer, if there is one and its slide has not changed since."""
    slide, label, undo = st.session_state.get(_last(archive, model), (None,) * 3)
    try:
        if slide is None or archive.slide(slide.slide_id) != slide:
            return False
    except SlideScoutError:  # It has been removed.
        return False
    parts.notice(f"Saved: {slide.slide_id} is {label or 'without a label'}.", "good")
    if st.button("Undo", icon=":material/undo:"):
        del st.session_state[_last(archive, model)]
        with parts.showing_errors():
            undo()
            st.rerun()
    return True


def _last(archive: Archive, model: ModelSummary) -> str:
    return f"reviewed-{archive.path}-{model.embedding_set}-{model.trained}"
