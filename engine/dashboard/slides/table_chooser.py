"""A label table before it is applied: its first rows, a column for each role, and what matches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import streamlit as st
from streamlit.typing import UploadedFile

from engine.archive import Archive
from engine.dashboard import parts, uploads, wording
from engine.notes import Note, Remedy
from engine.records.tables import Columns, TablePreview

Table = Path | UploadedFile

_TITLES = {
    "slide": "Slide name",
    "patient": "Patient",
    "label": "Diagnosis",
    "site": "Site (organ)",
    "hospital": "Hospital",
    "mpp": "Scale (µm/px)",
    "split": "Train or test",
}


@contextmanager
def as_file(table: Table) -> Iterator[Path]:
    """The table as a file that lasts for the block."""
    if isinstance(table, Path):
        yield table
    else:
        with uploads.borrowed(table) as path:
            yield path


def choose_columns(
    archive: Archive, table: Table, files: Sequence[Path] | None = None
) -> Columns | None:
    """The roles that the user has changed, or None while the table cannot be applied.

    It is tried on `files` that are about to be added, or else on the archive's slides.
    """
    name = f"{table}-{table.stat().st_mtime}" if isinstance(table, Path) else table.file_id
    if st.session_state.get("chosen_table") != name:
        st.session_state.update(chosen_table=name, chosen_columns={})
    chosen: dict[str, str] = st.session_state["chosen_columns"]
    with parts.showing_errors():
        # A portal's table takes seconds to read, and every other field of the form comes here.
        asked = name, dict(chosen), files, archive.revision()
        if st.session_state.get("table_preview", [None])[0] != asked:
            with as_file(table) as path, st.spinner("Reading the table"):
                fresh = archive.tables.preview(path, columns=chosen, files=files)
            st.session_state["table_preview"] = asked, fresh
        preview: TablePreview = st.session_state["table_preview"][1]
        _show_rows(preview)
        _show_roles(preview, chosen)
        _show_outcome(preview)
        return None if preview.problem else dict(chosen)
    return None


def _show_rows(preview: TablePreview) -> None:
    """Columns that play a role come first, since a portal's table has hundreds."""
    playing = [preview.columns[role] for role in _TITLES if role in preview.columns]
    order = [heading for heading in dict.fromkeys([*playing, *preview.header]) if heading]
    cells = {name: [row[preview.header.index(name)] for row in preview.rows] for name in order}
    with st.container(gap="xxsmall"):
        st.dataframe(pd.DataFrame(cells), hide_index=True, row_height=28)
        if preview.row_count > len(preview.rows):
            parts.remark(f"The first {len(preview.rows)} of {preview.row_count:,} rows")


def _show_roles(preview: TablePreview, chosen: dict[str, str]) -> None:
    headings = ["", *filter(None, preview.header)]

    def choose(role: str, key: str) -> None:
        heading = st.session_state.pop(key)
        for other in [other for other in chosen if heading and chosen[other] == heading]:
            del chosen[other]
        chosen[role] = heading

    with st.container(horizontal=True, gap="xsmall"):
        for role, title in _TITLES.items():
            heading = preview.columns.get(role, "")
            # One choice can change another role, whose list must then start afresh.
            key = f"column-{role}-{heading}"
            st.selectbox(
                title,
                headings,
                headings.index(heading),
                format_func=lambda heading: heading or "—",
                width=150,
                key=key,
                on_change=choose,
                args=[role, key],
            )


def _show_outcome(preview: TablePreview) -> None:
    if preview.problem:
        parts.notice(preview.problem, "error")
        return
    if preview.slides:
        how = "" if "slide" in preview.columns else ", by their patients"
        count = f"It matches {preview.matched:,} of {wording.count(preview.slides, 'slide')}{how}."
        tone: parts.Tone = "good" if preview.matched == preview.slides else "warning"
        parts.notice(f"{count} Nothing has been changed yet.", tone)
    notes = [Note(note) for note in preview.notes]
    for note in (note for note in notes if note.remedy is Remedy.CHOOSE_COLUMN):
        parts.notice(note, "warning")
    if preview.slides:
        parts.bullet_list(note for note in notes if note.remedy is not Remedy.CHOOSE_COLUMN)
