"""Offering files. Each is made only when its button is clicked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import streamlit as st

from engine.archive import Archive

Row = Mapping[str, object]


@dataclass(frozen=True)
class Download:
    """A file on offer."""

    label: str
    file_name: str
    media_type: str
    content: Callable[[], bytes]
    help: str | None = None


def export_menu(downloads: Sequence[Download], key: str | None = None) -> None:
    """A button that offers the files."""
    with st.popover("Export", icon=":material/download:", disabled=not downloads, key=key):
        for download in downloads:
            download_button(download)


def download_button(download: Download) -> None:
    """A button for one file."""
    st.download_button(
        download.label,
        download.content,
        download.file_name,
        download.media_type,
        help=download.help,
        on_click="ignore",
        width="stretch",
    )


def csv_download(
    archive: Archive, label: str, name: str, rows: Callable[[], Iterable[Row]]
) -> Download:
    """Rows as a spreadsheet."""
    return Download(
        label, f"{name}.csv", "text/csv", lambda: archive.exchange.to_csv(rows()).encode()
    )
