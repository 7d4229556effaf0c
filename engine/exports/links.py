"""What lets a result show itself in a notebook, and be exported with its query."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from engine.arrays import Pixels
from engine.exports.cutting import check_cut, check_on_slide, plan_cut
from engine.exports.handout import gallery
from engine.exports.rows import COLUMNS, hit_rows
from engine.figures.drawing import encoded, fitted
from engine.pictures import Pictures
from engine.records.lists import HitList
from engine.records.regions import SearchResult, SlideRegion
from engine.slides.query import resized
from engine.store.folder import Store

_QUERY_SIDE = 1024


def linked(store: Store, result: SearchResult, found: HitList) -> SearchResult:
    """The result, and each of its hits, with the way back. `found` says what led to them."""
    found = linked_list(store, replace(found, hits=result.hits, embedding_set=result.embedding_set))
    return replace(result, hits=found.hits).linked(ArchiveLink(store), found)


def linked_list(store: Store, found: HitList) -> HitList:
    """The same for a list."""
    link, slides = ArchiveLink(store), store.catalog.snapshot().slides
    found = found.among(slides)
    return replace(found, hits=tuple(hit.linked(link, slides[hit.slide_id]) for hit in found.hits))


def query_jpeg(pixels: Pixels) -> bytes:
    """A query, small enough to keep with its result."""
    size = pixels.shape[1], pixels.shape[0]
    small = resized(pixels, fitted(*size, min(max(size), _QUERY_SIDE)))
    return encoded(Image.fromarray(small), "JPEG")


class ArchiveLink:
    """It pickles as its archive's folder, which is opened again only if it is needed."""

    def __init__(self, store: Store) -> None:
        self._folder: Path = store.folder
        self._opened: Store | None = store

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def image(self, place: SlideRegion, size: int | None, mpp: float | None) -> Image.Image:
        """The same pixels as its tile has."""
        check_cut(size, mpp)
        slide = self._store.catalog.snapshot().slide(place.slide_id)
        check_on_slide(slide, place.region)
        with Pictures(self._store).open(place.slide_id) as opened:
            return Image.fromarray(opened.read_region(*plan_cut(slide, place.region, size, mpp)))

    def frame(self, found: HitList) -> Any:
        """A DataFrame of the hits."""
        import pandas as pd  # Slow to import.

        snapshot = self._store.catalog.snapshot()
        rows = hit_rows(snapshot, [found.among(snapshot.slides)])
        return pd.DataFrame(rows, columns=None if rows else COLUMNS)

    def gallery(self, found: HitList) -> str:
        """The hits as HTML."""
        return gallery(self._store, found.among(self._store.catalog.snapshot().slides))

    @property
    def _store(self) -> Store:
        self._opened = self._opened or Store(self._folder, create=False)
        return self._opened
