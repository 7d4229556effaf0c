"""Other encoders to find similar tissue with: what each takes, and how it did here."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording
from engine.dashboard.navigation import go
from engine.dashboard.slides.trying import try_encoder
from engine.figures import captions
from engine.records.runs import OVERALL, Figure, Run, figures_of
from engine.records.sets import EncoderOffer

_CARD_WIDTH = 290
_METRIC = "precision@5"


def offer_encoders(archive: Archive) -> None:
    """The comparisons so far, and a card for each encoder, the quickest first."""
    offers = []
    with parts.showing_errors():
        offers = archive.sets.offers()
    if not offers:
        return
    present = archive.sets.able("similar")[0].name
    parts.heading("Try another encoder", level=3)
    parts.remark(
        "The slides are encoded in the background, and both encoders are then tested on their "
        "diagnoses. Searches stay as they are until you switch. Times are rough estimates for "
        "this machine's CPU, without the download and the test. A GPU is quicker."
    )
    oldest_first = reversed(archive.experiments.runs.latest("tissue"))
    runs = {frozenset(run.settings["embedding_sets"]): run for run in oldest_first}
    under_way = {job.title for job in archive.jobs.latest(0) if job.active}
    for offer in offers:
        if not offer.slides:
            run = runs.get(frozenset([present, offer.set_name]))
            _show_result(archive, offer, present, run, under_way)
    with st.grid(5, min_column_width=_CARD_WIDTH):
        for offer in offers:
            if offer.slides:
                _show_offer(archive, offer, under_way)


def _show_offer(archive: Archive, offer: EncoderOffer, under_way: set[str]) -> None:
    with st.container(border=True, height="stretch", gap="xsmall"):
        _describe(offer)
        slides = wording.count(offer.slides, "slide")
        parts.remark(f"Estimated time for {slides}: {_span(offer.seconds)}")
        if offer.access_page:
            st.caption(
                f"Gated: first [ask for access]({offer.access_page}), then run `hf auth login` on "
                "the machine that serves this page."
            )
        _try_button(archive, offer, "Encode and compare", under_way)


def _show_result(
    archive: Archive, offer: EncoderOffer, present: str, run: Run | None, under_way: set[str]
) -> None:
    runs, name = archive.experiments.runs, offer.set_name
    change = runs.difference(_METRIC, (run, name), (run, present)) if run else None
    better = False
    with st.container(border=True, gap="xsmall"):
        _describe(offer)
        if run and change:
            share = {f.method: f.value for f in figures_of(runs.figures(run), OVERALL, _METRIC)}
            verdict, tone = _verdict(change)
            better = tone == "good"
            parts.notice(
                f"{verdict} Of the first five hits in other patients, {share[name]:.0%} are right "
                f"with {name}, and {share[present]:.0%} with {present}, which is in use.",
                tone,
            )
            made = " The tissue is generated." if run.generated else ""
            parts.remark(f"{run.title}, {wording.moment(run.finished_at)}.{made}")
        else:
            parts.notice(f"The slides are encoded in {name}, and not compared with {present}.")
        with st.container(horizontal=True):
            label, key = "Use it to find similar tissue", f"use-{offer.encoder}"
            title = f"Switching to {name}"
            if job_status.start_button(archive, label, title, key=key, primary=better):
                job_status.start(archive, title, archive.sets.use, "similar", name)
            _try_button(archive, offer, "Compare again" if change else "Compare", under_way)
            if run and change and st.button("See the details", key=f"details-{offer.encoder}"):
                go(archive, "metrics", view=run.kind, chosen=run.run_id)


def _verdict(change: Figure) -> tuple[str, parts.Tone]:
    if change.low is None or change.high is None:
        return "Too few patients to tell.", "plain"
    if change.low > 0:
        return "Better on this archive.", "good"
    if change.high < 0:
        return "Worse on this archive.", "warning"
    return "No clear difference.", "plain"


def _describe(offer: EncoderOffer) -> None:
    parts.heading(offer.title, "pathology" if offer.pathology else "general", level=3)
    size = f"{offer.megabytes} MB" if offer.megabytes < 1000 else f"{offer.megabytes / 1e3:.1f} GB"
    parts.remark(captions.joined(size, f"Licence: {offer.licence}"))


def _try_button(archive: Archive, offer: EncoderOffer, label: str, under_way: set[str]) -> None:
    title = f"Trying {offer.title}"
    busy = title in under_way
    if (
        st.button("Under way" if busy else label, key=f"try-{offer.encoder}", disabled=busy)
        and not busy
    ):
        job_status.start(archive, title, try_encoder, archive.path, offer.encoder)


def _span(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    if seconds < 2 * 3600:
        return wording.duration(seconds)
    hours = round(seconds / 3600)
    return f"{hours} h" if hours < 48 else f"{round(hours / 24):,} days"
