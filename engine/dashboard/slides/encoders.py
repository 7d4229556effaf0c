"""Other encoders to find similar tissue with, each a click away."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, wording
from engine.records.sets import EncoderOffer

_CARD_WIDTH = 320


def offer_encoders(archive: Archive) -> None:
    """A card for each encoder, the quickest first."""
    offers = []
    with parts.showing_errors():
        offers = archive.sets.offers()
    if not offers:
        return
    parts.heading("Try another encoder", level=3)
    parts.remark(
        "The slides are encoded in the background, and searches stay as they are until you switch. "
        "Times are rough estimates for this machine's CPU, without the download. A GPU is quicker."
    )
    under_way = {job.title for job in archive.jobs.latest(0) if job.active}
    with st.container(horizontal=True):
        for offer in offers:
            with st.container(border=True, width=_CARD_WIDTH, height="stretch", gap="xsmall"):
                _show(archive, offer, busy=_job_title(offer) in under_way)


def _show(archive: Archive, offer: EncoderOffer, *, busy: bool) -> None:
    parts.heading(offer.title, "pathology" if offer.pathology else "general", level=3)
    size = f"{offer.megabytes} MB" if offer.megabytes < 1000 else f"{offer.megabytes / 1e3:.1f} GB"
    parts.remark(wording.joined(size, f"Licence: {offer.licence}"))
    if not offer.slides:
        parts.remark(f"Every slide is encoded, in the set {offer.set_name}.")
        if st.button("Use it to find similar tissue", key=f"use-{offer.encoder}", disabled=busy):
            title = f"Switching to {offer.set_name}"
            job_status.start(archive, title, archive.sets.use, "similar", offer.set_name)
        return
    parts.remark(f"Estimated {_span(offer.seconds)} for {wording.count(offer.slides, 'slide')}")
    if offer.access_page:
        st.caption(
            f"Gated: first [ask for access]({offer.access_page}), then run `hf auth login` on "
            "the machine that serves this page."
        )
    if st.button("Encoding" if busy else "Encode", key=f"encode-{offer.encoder}", disabled=busy):
        job_status.start(archive, _job_title(offer), archive.sets.add, offer.encoder)


def _job_title(offer: EncoderOffer) -> str:
    return f"Encoding with {offer.title}"


def _span(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    if seconds < 2 * 3600:
        return wording.duration(seconds)
    hours = round(seconds / 3600)
    return f"{hours} h" if hours < 48 else f"{round(hours / 24):,} days"
