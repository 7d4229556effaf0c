"""The dialogs that bring slides, feature files and labels into the archive."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from engine.archive import Archive
from engine.dashboard import job_status, parts, uploads, wording
from engine.dashboard.choices import choose_folder
from engine.dashboard.dialogs import dialog
from engine.dashboard.scales import scale_field
from engine.dashboard.slides.table_chooser import Table, as_file, choose_columns
from engine.errors import SlideScoutError
from engine.records.sets import REGION_METHODS
from engine.records.slides import ASSUMED_MPP
from engine.records.tables import Columns

_TABLE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx", "labels.xls")
_TABLE_HELP = (
    "CSV, TSV or Excel, with a column of slide names, and others such as patient and diagnosis."
)
_FOLDER_PATTERNS = {
    "label": "Diagnoses",
    "patient": "Patients",
    "label/patient": "Diagnoses, with a folder for each patient inside",
    "split/label": "Train and test, with a folder for each diagnosis inside",
}

LabelOptions = Callable[[Path], dict[str, Any]]
"""A job's arguments about labels, given the folder for uploads."""


@dialog("Add slides", width="medium")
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
    uploaded = [Path(upload.name) for upload in files]
    labels = _choose_labels(archive, folder, lambda: [*_files(archive, folder), *uploaded])
    with st.expander("Options"):
        mpp = scale_field(
            "Scale of slides that state none", help=f"If this is empty, {ASSUMED_MPP} is assumed"
        )
        finest_mpp = scale_field(
            "Finest scale to index",
            placeholder="The archive's default: 2 (5×) at first",
            help="Finer finds high-power fields better. Each halving takes four times as long.",
        )
        encoder = st.selectbox(
            "Encoder",
            Archive.upkeep.encoders,
            index=None,
            placeholder="The archive's default",
            help="The network that describes the tissue. Each encoder fills a set of its own",
        )
        method = st.selectbox(
            "Method",
            REGION_METHODS,
            index=None,
            placeholder="The archive's default",
            help="dense is SlideScout's own. urica is the paper's, and far slower",
        )
    if st.button("Start indexing", type="primary"):
        with parts.showing_errors(), archive.receiving() as inbox:
            if not (folder or files):
                raise SlideScoutError("Name a folder of slides, or upload some.")
            labelling = labels(inbox)
            paths = [*([folder] if folder else []), *(uploads.keep(inbox, f) for f in files)]
            job_status.start(
                archive,
                "Indexing",
                archive.index,
                paths,
                finest_mpp=finest_mpp(),
                mpp=mpp(),
                encoder=encoder,
                method=method,
                **labelling,
            )


@dialog("Add feature files", width="medium")
def add_features(archive: Archive) -> None:
    """Import ready-made feature files."""
    folder = choose_folder(
        "Folder of feature files",
        key="features_folder",
        help="One .h5, .pt or .npy file a slide, as from TRIDENT, CLAM, STAMP or Slideflow.",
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
    labels = _choose_labels(archive, folder, lambda: _files(archive, folder, features=True))
    if st.button("Start importing", type="primary"):
        with parts.showing_errors(), archive.receiving() as inbox:
            if not folder:
                raise SlideScoutError("Name the folder of feature files.")
            if not encoder:
                raise SlideScoutError("Name the encoder that made the files. Any name will do.")
            job_status.start(
                archive,
                "Importing",
                archive.import_features,
                folder,
                encoder=encoder,
                slides=slides,
                **labels(inbox),
            )


@dialog("Add a label table", width="medium")
def add_labels(archive: Archive) -> None:
    """Label the slides that the archive already holds."""
    # A new key empties the uploader, so that a table that was applied is not offered again.
    table = st.file_uploader(_TABLE_HELP, key=f"table-{st.session_state.get('tables_applied')}")
    if table:
        columns = choose_columns(archive, table)
        apply = partial(_apply, archive, table, columns)
        st.button(
            "Apply labels", type="primary", disabled=columns is None, on_click=_do, args=[apply]
        )
    if outcome := st.session_state.pop("table_outcome", None):
        tone, (summary, *notes) = outcome
        parts.notice(summary, tone)
        parts.bullet_list(notes)
    if not table and (last := archive.tables.last()):
        with st.container(horizontal=True, vertical_alignment="center"):
            undo = archive.undo_labels
            st.button("Undo the last table", icon=":material/undo:", on_click=_do, args=[undo])
            changed = wording.count(last.slides, "slide")
            parts.remark(f"It changed {changed} on {wording.moment(last.applied_at)}.")


def _apply(archive: Archive, table: Table, columns: Columns | None) -> Sequence[str]:
    with as_file(table) as path:
        notes = archive.apply_labels(path, columns=columns)
    st.session_state["tables_applied"] = st.session_state.get("tables_applied", 0) + 1
    return notes


def _do(change: Callable[[], Sequence[str]]) -> None:
    """Make a change before the dialog is drawn, so that all of it shows the new state."""
    try:
        notes = change()
        st.session_state["table_outcome"] = "warning" if notes[1:] else "good", notes
    except SlideScoutError as error:
        st.session_state["table_outcome"] = "error", [str(error)]


def _choose_labels(
    archive: Archive, folder: Path | None, files: Callable[[], list[Path]]
) -> LabelOptions:
    """The labels that come with some files: a table, the names of their folders, or none."""
    if table := _choose_table(folder):
        return partial(_table_options, table, choose_columns(archive, table, files()))
    pattern = folder and st.selectbox(
        "Or take labels from its folders, which are named after",
        list(_FOLDER_PATTERNS),
        index=None,
        format_func=_FOLDER_PATTERNS.__getitem__,
        placeholder="Nothing in particular",
    )
    if folder and pattern:
        notes = archive.tables.preview_folders(folder, files(), pattern)
        parts.bullet_list(notes or ["No slide lies in such a folder."])
    return lambda _: {"folders_as": pattern}


def _choose_table(folder: Path | None) -> Table | None:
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


def _table_options(table: Table, columns: Columns | None, inbox: Path) -> dict[str, Any]:
    if columns is None:
        raise SlideScoutError("The label table cannot be used as it is. Mend it, or leave it out.")
    path = table if isinstance(table, Path) else uploads.keep(inbox, table)
    return {"labels": str(path), "columns": columns}


def _files(archive: Archive, folder: Path | None, *, features: bool = False) -> list[Path]:
    """Listed once for each folder, as a large one on a network drive takes a while."""
    if folder is None or not os.path.isdir(folder):  # noqa: PTH112 (Path's raises on bad names)
        return []
    asked = folder, features, folder.stat().st_mtime
    if st.session_state.get("listed_files", [None])[0] != asked:
        with st.spinner("Listing the folder"):
            st.session_state["listed_files"] = (
                asked,
                archive.tables.files(folder, features=features),
            )
    return list(st.session_state["listed_files"][1])
