"""Offering files. Each is made only when its button is clicked."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from engine.archive import Archive

Row = Mapping[str, object]

_TABLE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
FOR_QUPATH = "A zip with one file for each slide. Open the slide in QuPath, and drag its file in."


@dataclass(frozen=True)
class Download:
    """A file on offer."""

    label: str
    file_name: str
    media_type: str
    content: Callable[[], bytes]
    help: str | None = None


Offer = Download | Callable[[], None]
"""A file, or a function that draws some choices and then the buttons that follow from them."""


def export_menu(offers: Sequence[Offer], key: str | None = None) -> None:
    """A button that offers the files."""
    with st.popover("Export", icon=":material/download:", disabled=not offers, key=key):
        _show_offers(offers)


@st.fragment
def _show_offers(offers: Sequence[Offer]) -> None:
    for offer in offers:
        if isinstance(offer, Download):
            download_button(offer)
        else:
            offer()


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


def written_table(label: str, name: str, write: Callable[[Path], object]) -> Download:
    """A table that `write` makes, as CSV or Parquet according to its `name`."""

    def content() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"table.{kind}"))
            return path.read_bytes()

    kind = name.rpartition(".")[2]
    return Download(label, name, _TABLE_TYPES[kind], content)


def csv_download(
    archive: Archive, label: str, name: str, rows: Callable[[], Iterable[Row]]
) -> Download:
    """Rows as a spreadsheet."""
    return Download(
        label, f"{name}.csv", "text/csv", lambda: archive.exchange.to_csv(rows()).encode()
    )
