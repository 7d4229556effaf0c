"""The files that a page of hits offers. `Archive.exports` makes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts, wording
from engine.dashboard.downloads import FOR_QUPATH, Download, Offer, csv_download, download_button
from engine.dashboard.results.grouping import Answer, marks_of
from engine.dashboard.scales import scale_field
from engine.dashboard.uploads import safe_name
from engine.figures.panels import Panel, figure_png
from engine.records.lists import BY_COLLECTION, EXPORT_KINDS, MOST_PANELS, HitList
from engine.records.searches import RegionSearch

_TILE_SIZES = (None, 128, 224, 256, 512, 1024)


@dataclass(frozen=True)
class HitFiles:
    """Hits on offer. `shown` gives them with their query's picture, which takes a moment."""

    archive: Archive
    found: HitList
    shown: Callable[[], HitList]

    def offers(self) -> list[Offer]:
        """A table and outlines; a hand-out and a figure; and tiles."""
        stem = _file_stem(self.archive, self.found.name)
        return [
            self._file("Table (CSV)", stem, "csv"),
            self._file("Outlines for QuPath (GeoJSON)", f"{stem}-qupath", "zip", FOR_QUPATH),
            self._offer_pictures,
            self._offer_tiles,
        ]

    def _file(
        self, label: str, stem: str, kind: str, help: str | None = None, **options: Any
    ) -> Download:
        def content() -> bytes:
            return self.archive.exports.file(self.shown(), kind, **options)

        return Download(label, f"{stem}.{kind}", EXPORT_KINDS[kind], content, help)

    def _offer_pictures(self) -> None:
        with st.container(border=True, gap="xsmall"):
            quiz = st.checkbox("As a quiz", help="The hand-out hides each diagnosis until clicked")
            identify = st.checkbox(
                "Name patients and slides",
                help="Otherwise they are Case A, Case B and so on. Tables always name them",
            )
            # The search's title is a file's name or a slide's.
            stem = _file_stem(self.archive, self.found.name) if identify else "slidescout"
            name = f"{stem}-{'quiz' if quiz else 'hand-out'}"
            download_button(
                self._file(
                    "Hand-out (HTML)",
                    name,
                    "html",
                    "One file, to open or print in any browser",
                    quiz=quiz,
                    identify=identify,
                )
            )
            if len(self.found.hits) < MOST_PANELS and not quiz:
                download_button(
                    self._file("Figure (PNG)", f"{stem}-figure", "png", identify=identify)
                )

    def _offer_tiles(self) -> None:
        exports, found = self.archive.exports, self.found
        with st.container(border=True, gap="xsmall"), parts.showing_errors():
            size = st.selectbox(
                "Size of a tile",
                _TILE_SIZES,
                format_func=lambda side: f"{side} × {side} px" if side else "The whole hit",
                help="A square from the middle of each hit",
            )
            mpp = scale_field(
                "Scale",
                placeholder="To fit the hit",
                help="Give one to have every tile at the same magnification",
                picture=True,
            )()
            named = found.kind == "collection" and st.checkbox(
                "One class, named after the collection", help="Otherwise a class is a diagnosis"
            )
            column = BY_COLLECTION if named else None
            causes = exports.check_tiles(found, size=size, mpp=mpp, column=column)
            if causes:
                parts.remark(f"{wording.count(len(causes), 'hit')} left out. {causes[0]}")
            if len(causes) < len(found.hits):
                content = partial(exports.tiles_zip, found, size=size, mpp=mpp, column=column)
                held = "A folder for each class, and a table with a split by patient"
                download_button(
                    Download(
                        "Tiles for training (zip)", "tiles.zip", "application/zip", content, held
                    )
                )


def region_downloads(
    archive: Archive, search_id: str, search: RegionSearch, answer: Answer
) -> list[Offer]:
    """A region search's hits, and its examples as a table."""

    def examples() -> list[dict[str, Any]]:
        return [
            {"mark": "like" if liked else "unlike", "id": place.id}
            | archive.exports.slide_columns(archive.slide(place.slide_id))
            | asdict(place.region)
            for place, liked in marks_of(search.options)
        ]

    def shown() -> HitList:
        image = None if search.concept else archive.history.query_image(search_id)
        return archive.exports.of_search(search, image)

    found = archive.exports.of_search(search)
    offers = HitFiles(archive, found, shown).offers() if answer.ranked else []
    if marks_of(search.options):
        stem = f"{_file_stem(archive, search.title)}-examples"
        offers.insert(2, csv_download(archive, "Marked examples (CSV)", stem, examples))
    return offers


def table_download(archive: Archive, title: str, rows: Sequence[Mapping[str, Any]]) -> Download:
    """Rows as a spreadsheet."""
    return csv_download(archive, "Table (CSV)", _file_stem(archive, title), lambda: rows)


def figure_download(archive: Archive, title: str, panels: Callable[[], list[Panel]]) -> Download:
    """Panels as a figure."""
    name = f"{_file_stem(archive, title)}.png"
    return Download("Figure (PNG)", name, "image/png", lambda: figure_png(panels()))


def _file_stem(archive: Archive, title: str) -> str:
    return safe_name(f"{archive.exchange.stem(title)}-results")
