"""Taking the memory bank out as a table, and building it with another encoder."""

import tempfile
from functools import partial
from pathlib import Path

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, tasks
from engine.dashboard.results.exports import Download
from engine.encoders.table import ENCODERS
from engine.services.slide_search.patch_sets import Selection

_SELECTIONS: dict[Selection, str] = {
    "auto": "Let SlideScout decide",
    "on": "Only those that CLAM selects",
    "off": "All tissue",
}


def bank_downloads(archive: Archive, set_name: str) -> list[Download]:
    """The bank's labels and predictions, without and with each slide's vector."""

    def content(name: str, vectors: bool) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            archive.cases.bank.export(path, vectors=vectors, embedding_set=set_name)
            return path.read_bytes()

    return [
        Download(label, name, media_type, partial(content, name, vectors))
        for label, name, media_type, vectors in (
            ("Labels and predictions (CSV)", "bank.csv", "text/csv", False),
            ("With vectors (Parquet)", "bank.parquet", "application/vnd.apache.parquet", True),
        )
    ]


@st.dialog("Build the bank with another encoder", width="medium")
def encode_patches(archive: Archive) -> None:
    """Start `embed-patches`."""
    encoder = st.selectbox("Encoder", ENCODERS)
    selection = st.radio("Patches", list(_SELECTIONS), format_func=_SELECTIONS.__getitem__)
    st.caption(
        "Every slide is read again, which is slow without a GPU. Slide search then uses the new "
        "features, which need training of their own. The present ones are kept."
    )
    if st.button("Start encoding", type="primary"):
        job = archive.jobs.start("Encoding patches", tasks.embed_patches, encoder, selection)
        job_status.watch(job)
