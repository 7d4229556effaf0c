"""The dialogs that bring slides, feature files and labels into the archive."""

import os
from pathlib import Path

import streamlit as st
from streamlit.typing import UploadedFile

from engine.archive import Archive
from engine.dashboard import job_status, parts, uploads
from engine.dashboard.choices import choose_folder
from engine.dashboard.scales import scale_field
from engine.errors import SlideScoutError
from engine.records.sets import REGION_METHODS

_TABLE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx")
_TABLE_HELP = (
    "CSV, TSV or Excel, with a column of slide names and any of patient, site, diagnosis and mpp."
)


@st.dialog("Add slides", width="medium")
def add_slides(archive: Archive) -> None:
    """Index a folder, or uploaded slides."""
    folder = choose_folder(
        "Folder of slides",
        key="slides_folder",
        help="On the computer that runs SlideScout. The slides stay there, unchanged.",
    )
    with st.expander("Or upload slides"):
        files = st.file_uploader(
            "They are kept in the archive's folder", accept_multiple_files=True
        )
    table = _choose_table(folder)
    with st.expander("Options"):
        mpp = scale_field("Scale of slides that state none")
        finest_mpp = scale_field(
            "Finest scale to index",
            placeholder="The archive's default: 2 (5×) at first",
            help="Finer finds high-power fields better. Each halving takes four times as long.",
        )
        encoder = st.selectbox(
            "Encoder", Archive.upkeep.encoders, index=None, placeholder="The archive's default"
        )
        method = st.selectbox(
            "Method", REGION_METHODS, index=None, placeholder="The archive's default"
        )
    if st.button("Start indexing", type="primary"):
        with parts.showing_errors(), archive.receiving() as inbox:
            if not (folder or files):
                raise SlideScoutError("Name a folder of slides, or upload some.")
            labels = _table_for_job(archive, inbox, table)
            paths = [*([folder] if folder else []), *(uploads.keep(inbox, f) for f in files)]
            job_status.start(
                archive,
                "Indexing",
                archive.index,
                paths,
                labels=labels,
                finest_mpp=finest_mpp(),
                mpp=mpp(),
                encoder=encoder,
                method=method,
            )


@st.dialog("Add feature files", width="medium")
def add_features(archive: Archive) -> None:
    """Import ready-made feature files."""
    folder = choose_folder(
        "Folder of feature files",
        key="features_folder",
        help="One .h5, .pt or .npy file a slide, as CLAM and TRIDENT write them.",
    )
    names = (one.encoder for one in archive.sets.able("slide") if not one.from_pixels)
    encoder = st.text_input(
        "Encoder that made them",
        next(names, ""),
        placeholder="Its name, such as UNI",
        help="Only features of the same name are compared with each other.",
    ).strip()
    with st.expander("Attach their slides, to see the tissue"):
        slides = choose_folder(
            "Folder of slides", key="attached_folder", help="Nothing is encoded."
        )
    table = _choose_table(folder)
    if st.button("Start importing", type="primary"):
        with parts.showing_errors(), archive.receiving() as inbox:
            if not folder:
                raise SlideScoutError("Name the folder of feature files.")
            if not encoder:
                raise SlideScoutError("Name the encoder that made the files. Any name will do.")
            labels = _table_for_job(archive, inbox, table)
            job_status.start(
                archive,
                "Importing",
                archive.import_features,
                folder,
                encoder=encoder,
                labels=labels,
                slides=slides,
            )


@st.dialog("Add a label table", width="medium", on_dismiss="rerun")
def add_labels(archive: Archive) -> None:
    """Label the slides that the archive already holds."""
    table = st.file_uploader(_TABLE_HELP)
    if st.button("Apply labels", type="primary", disabled=table is None) and table:
        with parts.showing_errors(), uploads.borrowed(table) as path:
            summary, *notes = archive.apply_labels(path)
            parts.notice(summary, "warning" if notes else "good")
            parts.bullet_list(notes)


def _choose_table(folder: Path | None) -> Path | UploadedFile | None:
    """An uploaded table, or else the one named `labels` in or beside the folder."""
    upload = st.file_uploader("Label table (optional)", help=_TABLE_HELP)
    if upload or folder is None:
        return upload
    nearby = (place / name for place in (folder, folder.parent) for name in _TABLE_NAMES)
    found = next(filter(os.path.isfile, nearby), None)
    if found is None:
        return None
    effect = "It labels these slides, and keeps the corrections that you have made"
    return found if st.checkbox(f"Use {parts.literal(str(found))}", True, help=effect) else None


def _table_for_job(archive: Archive, inbox: Path, table: Path | UploadedFile | None) -> str | None:
    """The table's path. It is read now, so that a bad one is refused while the form is open."""
    if table is None:
        return None
    if isinstance(table, Path):
        archive.check_table(table)
        return str(table)
    with uploads.borrowed(table) as path:
        archive.check_table(path)
    return str(uploads.keep(inbox, table))
