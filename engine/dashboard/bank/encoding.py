"""Building the memory bank with another encoder."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status
from engine.dashboard.dialogs import dialog
from engine.records.cases import Selection

_SELECTIONS: dict[Selection, str] = {
    "auto": "Let SlideScout decide",
    "on": "Only those that CLAM selects",
    "off": "All tissue",
}


@dialog("Build the bank with another encoder", width="medium")
def encode_patches(archive: Archive) -> None:
    """Start `embed-patches`."""
    encoder = st.selectbox("Encoder", Archive.upkeep.encoders)
    selection = st.radio(
        "Patches",
        list(_SELECTIONS),
        format_func=_SELECTIONS.__getitem__,
        help="CLAM is a model that learns from the labels which patches matter",
    )
    st.caption(
        "Every slide is read again, which is slow without a GPU. Slide search then uses the new "
        "features, which need training of their own. The present ones are kept."
    )
    if job_status.start_button(archive, "Start encoding", "Encoding patches", primary=True):
        encode = archive.cases.embed_patches
        job_status.start(archive, "Encoding patches", encode, encoder, selection=selection)
