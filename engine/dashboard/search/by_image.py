"""Searching with an uploaded picture or an example."""

from functools import lru_cache
from pathlib import Path

import streamlit as st
from PIL import Image

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.cards import Card, card_button
from engine.dashboard.search.asking import find_regions
from engine.figures.drawing import data_url, encoded
from engine.limits import MAX_QUERY_PIXELS
from engine.records.regions import RegionOptions

_NEW_UPLOAD = "query_upload_is_new"


def ask_with_image(archive: Archive, options: RegionOptions) -> None:
    """An upload box that searches as soon as a picture is dropped on it."""
    with st.container(key="ss-dropzone"):
        upload = st.file_uploader(
            "Drop a screenshot, a crop or a photo through the eyepiece: any angle, any zoom",
            help=f"PNG, JPEG, TIFF, WebP or BMP of up to {MAX_QUERY_PIXELS // 10**6} megapixels.",
            key="query_upload",
            on_change=lambda: st.session_state.update({_NEW_UPLOAD: True}),
        )
    if upload is None:
        return
    # After a refusal, only a new file or a click searches again.
    if st.session_state.pop(_NEW_UPLOAD, False) or st.button("Search again", type="primary"):
        with parts.showing_errors():
            find_regions(
                archive,
                upload.name,
                archive.exchange.read_image(upload.getvalue(), upload.name),
                options,
            )


def ask_with_example(archive: Archive, examples: list[Path], options: RegionOptions) -> None:
    """A row of example pictures, each of which searches when clicked."""
    parts.heading("Or try an example", level=2)
    chosen, trouble = None, st.container()
    with st.grid(6, min_column_width=170):
        for number, path in enumerate(examples, 1):
            card = Card(_title(path), picture=_preview(archive, path), generated=True)
            if card_button(card, f"Search with example {number}", key=f"example-{number}"):
                chosen = path
    if chosen:
        with trouble, parts.showing_errors():
            find_regions(archive, _title(chosen), archive.exchange.read_image(chosen), options)


def _title(path: Path) -> str:
    return path.stem.lstrip("0123456789-").replace("-", " ").capitalize()


@lru_cache(maxsize=16)
def _preview(archive: Archive, path: Path) -> str:
    picture = Image.fromarray(archive.exchange.read_image(path))
    picture.thumbnail((400, 400))
    return data_url(encoded(picture, "JPEG"), "jpeg")
