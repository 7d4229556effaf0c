"""`Archive.exports`: hits as files, the same for commands, pages, the API and notebooks."""

import io
import math
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.exchange.annotations import Annotation, SlideOutlines, outlines_zip
from engine.exchange.table_export import to_csv, writing
from engine.exports.captioning import Captioner
from engine.exports.handout import handout
from engine.exports.links import ArchiveLink, query_jpeg
from engine.exports.rows import COLUMNS, hit_fields, hit_rows, result_fields, slide_columns
from engine.exports.tiles import TileWriter
from engine.figures.panels import Panel, figure_png
from engine.progress import OnProgress, ignore_progress
from engine.records.lists import (
    EXPORT_KINDS,
    MOST_PANELS,
    MOST_ZIPPED_PIXELS,
    HitList,
    ShownQuery,
    TileReport,
)
from engine.records.regions import SearchResult, hit_class
from engine.records.searches import RegionSearch
from engine.store.folder import Store

Found = SearchResult | HitList | Sequence[SearchResult | HitList]


class Exports:
    """Each call takes the result of a search or a concept, a collection, or a list of them."""

    slide_columns = staticmethod(slide_columns)

    def __init__(self, store: Store) -> None:
        self._store = store
        self.image = ArchiveLink(store).image

    def write(
        self,
        found: Found,
        path: str | Path,
        *,
        title: str | None = None,
        quiz: bool = False,
        identify: bool = False,
    ) -> None:
        """Write a `.csv` table, an `.html` hand-out, a `.zip` for QuPath or a `.png` figure.

        A hand-out or figure names patients, slides and the query's file only if it is to
        `identify` them. A hand-out may have a `title`, and as a `quiz` hides the diagnoses.
        """
        path = Path(path).expanduser()
        content = self.file(found, self.kind_of(path), title=title, quiz=quiz, identify=identify)
        with writing(path) as partial:
            partial.write_bytes(content)

    def kind_of(self, path: Path) -> str:
        """The kind of export that a path asks for. It is refused if there is none."""
        if path.expanduser().is_dir():
            raise SlideScoutError(f"{path} is a folder. Name a file to export to.")
        return _known_kind(path.suffix.lower().removeprefix("."), f"{path}: ")

    def file(
        self,
        found: Found,
        kind: str,
        *,
        title: str | None = None,
        quiz: bool = False,
        identify: bool = False,
    ) -> bytes:
        """The bytes that `write` would write, for the suffix `kind`."""
        lists = self._lists(found)
        if _known_kind(kind) == "zip":
            return self._outlines(lists)
        if kind == "png":
            return self._figure(lists, identify)
        if kind == "csv":
            text = to_csv(hit_rows(self._store.catalog.snapshot(), lists), COLUMNS)
        else:
            text = handout(self._store, lists, title=title, quiz=quiz, identify=identify)
        return text.encode(errors="replace")

    def tiles(
        self,
        found: Found,
        folder: str | Path,
        *,
        size: int | None = None,
        mpp: float | None = None,
        column: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> TileReport:
        """Add each hit's pixels to a folder for its class, and list them in `tiles.csv`.

        A tile is the whole hit, or a square of `size` px; `mpp` is its scale. Its class is its
        concept, or else its slide's label or value in another label `column`. The `column`
        "collection" makes it the name of its collection.
        """
        writer = TileWriter(self._store, Path(folder).expanduser(), size, mpp, column)
        return writer.write(self._lists(found), on_progress)

    def check_tiles(
        self,
        found: Found = (),
        folder: Path | None = None,
        *,
        size: int | None = None,
        mpp: float | None = None,
        column: str | None = None,
    ) -> list[str]:
        """Refuse what `tiles` would, or `tiles_zip` if there is no `folder`.

        Returns the cause for each hit that would be left out.
        """
        with tempfile.TemporaryDirectory() as empty:
            writer = TileWriter(
                self._store, (folder or Path(empty)).expanduser(), size, mpp, column
            )
        tiles, causes = writer.plan(self._lists(found))
        pixels = sum(math.prod(tile.size) for tile in tiles.values())
        if folder is None and pixels > MOST_ZIPPED_PIXELS:
            raise SlideScoutError(
                f"These tiles hold {pixels / 1e6:,.0f} million pixels, and a zip holds up to "
                f"{MOST_ZIPPED_PIXELS / 1e6:,.0f} million. Choose a smaller size, or fewer hits."
            )
        return causes

    def tiles_zip(
        self,
        found: Found,
        *,
        size: int | None = None,
        mpp: float | None = None,
        column: str | None = None,
    ) -> bytes:
        """A new folder of tiles as a zip, with any notes on it in `notes.txt`."""
        self.check_tiles(found, size=size, mpp=mpp, column=column)
        file = io.BytesIO()
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(file, "w") as bundle:
            report = self.tiles(found, folder, size=size, mpp=mpp, column=column)
            for path in sorted(Path(folder).rglob("[!.]*.*")):
                bundle.write(path, path.relative_to(folder))
            if report.notes:
                bundle.writestr("notes.txt", "\n".join(report.notes))
        return file.getvalue()

    def json_line(self, name: str, result: SearchResult) -> dict[str, Any]:
        """A result as the fields of a JSON line."""
        return result_fields(self._store.catalog.snapshot(), name, result)

    def json_hits(self, found: HitList) -> list[dict[str, Any]]:
        """A collection's hits as such fields, each with its note."""
        slide = self._store.catalog.snapshot().slide
        return [
            hit_fields(hit, slide(hit.slide_id)) | {"note": found.remark(rank)}
            for rank, hit in enumerate(found.hits, 1)
        ]

    def of_search(self, search: RegionSearch, image: Pixels | None = None) -> HitList:
        """A search that was kept, with any `image` of its query."""
        result, query = search.result, None
        if image is not None:
            query = ShownQuery(query_jpeg(image), search.size, result.query_mpp, search.source)
        return HitList(
            search.title,
            result.hits,
            "concept" if search.concept else "search",
            search.options,
            result.embedding_set,
            query,
            pictured=tuple(picture.liked for picture in search.pictures),
        )

    def _lists(self, found: Found) -> list[HitList]:
        several = [found] if isinstance(found, SearchResult | HitList) else found
        slides = self._store.catalog.snapshot().slides
        lists = (one.listed() if isinstance(one, SearchResult) else one for one in several)
        return [one.among(slides) for one in lists]

    def _outlines(self, lists: Sequence[HitList]) -> bytes:
        drawn: dict[str, list[Annotation]] = {}
        for number, found in enumerate(lists, 1):
            for rank, hit in enumerate(found.hits, 1):
                name = f"Hit {number}.{rank}" if len(lists) > 1 else f"Hit {rank}"
                if remark := found.remark(rank):
                    name = f"{name}: {remark}"
                kind = hit_class(hit) if found.kind == "search" else found.name
                outline = Annotation(name, hit.region, kind, {"Score": hit.score, "Weak": hit.weak})
                drawn.setdefault(hit.slide_id, []).append(outline)
        slide = self._store.catalog.snapshot().slide
        return outlines_zip(
            SlideOutlines(one, own, slide(one).origin) for one, own in drawn.items()
        )

    def _figure(self, lists: Sequence[HitList], identify: bool) -> bytes:
        count = sum(len(found.hits) + bool(found.query) for found in lists)
        if not 0 < count <= MOST_PANELS:
            raise SlideScoutError(
                f"A figure holds 1 to {MOST_PANELS} pictures, and these are {count:,}. "
                "Export a hand-out instead."
            )
        captioner = Captioner(self._store, Panel.SIDE, identify)
        made = [
            one for found in lists for one in (captioner.of_query(found), *captioner.of_hits(found))
        ]
        return figure_png([captioned.panel() for captioned in made if captioned])


def _known_kind(kind: str, where: str = "") -> str:
    if kind not in EXPORT_KINDS:
        raise SlideScoutError(
            f"{where}Hits cannot be exported as {kind!r}. Choose .csv for a table, .html for a "
            "hand-out, .zip for QuPath or .png for a figure."
        )
    return kind
