"""Past searches, which reopen without searching again."""

import io
import time
import uuid
from collections.abc import Iterable
from functools import lru_cache

from PIL import Image

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.records.slides import SlideRecord
from engine.records.searches import Search, from_json, labelled_from, to_json
from engine.slides.images import load_image
from engine.store.folder import Store
from engine.store.history import SearchRow, SearchSummary, SearchTable
from engine.store.mentions import mentioned_slides

_IMAGE_SIDE = 2048
_PREVIEW_SIDE = 256


def new_search_id() -> str:
    """An id for a search that has yet to be made."""
    return uuid.uuid4().hex[:12]


class History:
    """A search is kept until it is forgotten, or until any slide that it names is removed."""

    def __init__(self, store: Store) -> None:
        self._database, self._catalog = store.database, store.catalog
        self._table = SearchTable(store.database)
        self._cached_row = lru_cache(maxsize=16)(self._read_row)

    def add(
        self,
        search: Search,
        image: Pixels | None,
        search_id: str | None = None,
        *,
        searched: Iterable[SlideRecord] = (),
    ) -> str:
        """Keep a search with a picture of its query, shrunk if large, and return its id.

        `searched` are the archive's slides from before the search began. It is refused if one
        that it names has been removed or replaced since.
        """
        known = (*self._catalog.snapshot().slides.values(), *searched)
        content = to_json(search)
        named = mentioned_slides(content, ((slide.slide_id, slide.patient) for slide in known))
        row = SearchRow(
            search_id=search_id or new_search_id(),
            searched_at=time.time(),
            title=search.title,
            preview=None if image is None else _jpeg(image, _PREVIEW_SIDE),
            image=None if image is None else _jpeg(image, _IMAGE_SIDE),
            content=content,
            slide_ids=sorted(search.slide_ids | named),
        )
        self._table.add(row, {slide.slide_id: slide.content_id for slide in known})
        return row.search_id

    def get(self, search_id: str) -> Search:
        """A past search and its result, with today's labels."""
        search = from_json(self._row(search_id).content)
        return labelled_from(search, self._catalog.snapshot().slides)

    def query_image(self, search_id: str) -> Pixels:
        """The picture that was kept with a search."""
        image = self._row(search_id).image
        if image is None:
            raise SlideScoutError(f"The search {search_id} was for a slide with no pixels.")
        return load_image(image)

    def latest(self, count: int, skip: int = 0) -> list[SearchSummary]:
        """`count` searches, newest first, after the `skip` newest."""
        return self._table.latest(count, skip)

    def count(self) -> int:
        """How many searches are kept."""
        return self._table.count()

    def forget(self, search_id: str) -> None:
        """Delete a search and its picture."""
        self._table.delete(search_id)

    def _row(self, search_id: str) -> SearchRow:
        return self._cached_row(search_id, self._database.revision())

    def _read_row(self, search_id: str, revision: str) -> SearchRow:
        row = self._table.get(search_id)
        if row is None:
            raise SlideScoutError(
                "This archive has no such search: it was forgotten, or one of its slides was "
                "removed. Search again."
            )
        return row


def _jpeg(image: Pixels, side: int) -> bytes:
    picture, file = Image.fromarray(image), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()
