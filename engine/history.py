"""`Archive.history`: searches that are kept, and reopen without searching again."""

import io
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from engine.arrays import Pixels
from engine.cases.service import Cases
from engine.concepts.service import Concepts
from engine.errors import SlideScoutError
from engine.naming import digest, short_digest
from engine.pictures import Pictures
from engine.progress import OnProgress, ignore_progress, portion
from engine.records.cases import CaseHit, CaseOptions
from engine.records.concepts import Concept
from engine.records.regions import RegionOptions, SlideRegion
from engine.records.searches import CaseSearch, PictureExample, RegionSearch, Search, SearchSummary
from engine.records.slides import SlideRecord
from engine.regions.hits import marked
from engine.regions.search import Regions
from engine.slides.images import load_image
from engine.slides.query import resized
from engine.store.folder import Store
from engine.store.history import SearchRow, SearchTable
from engine.store.mentions import mentioned_slides
from engine.store.snapshot import Snapshot

_IMAGE_SIDE = 2048
_PREVIEW_SIDE = 256

_Jpegs = tuple[bytes | None, bytes | None]
"""A preview, and the query itself."""


class History:
    """A search is kept until it is forgotten, or until any slide that it names is removed."""

    def __init__(self, store: Store, regions: Regions, cases: Cases, concepts: Concepts) -> None:
        self._regions, self._cases, self._pictures = regions, cases, Pictures(store)
        self._catalog, self._concepts = store.catalog, concepts
        self._table, self._lock = SearchTable(store.database), store.lock

    def search(self, title: str, query: Pixels | SlideRegion, options: RegionOptions) -> str:
        """Search for an image or a region, keep the result, and return the search's id."""
        before = self._catalog.snapshot()
        source = query if isinstance(query, SlideRegion) else None
        image = self._regions.picture(query) if isinstance(query, SlideRegion) else query
        result, size = self._regions.search(query, options, title), _size(image)
        return self._keep(RegionSearch(title, options, result, size, source), _jpegs(image), before)

    def find(self, concept: str, options: RegionOptions) -> str:
        """The same for a concept's best regions."""
        return self._find(concept, options, None)

    def teach(self, search_id: str, name: str, *, new: bool = False) -> Concept:
        """Give a search's query and marks to a concept, as `Concepts.teach` does."""
        search = self._region_search(search_id)
        like, unlike = _pictures(search)
        return self._concepts.teach(
            name,
            [self._query(search_id, search), *search.options.like, *like],
            [*search.options.unlike, *unlike],
            mpp=search.result.query_mpp,
            new=new,
        )

    def refine(self, search_id: str, options: RegionOptions) -> None:
        """Search again with other marks or filters, and keep the result in place of the last."""
        self.steer(search_id, lambda _: options)

    def steer(self, search_id: str, change: Callable[[RegionOptions], RegionOptions]) -> None:
        """The same with a change to the options as they stand, so that no one's marks are lost."""
        self._search_again(search_id, lambda kept: replace(kept, options=change(kept.options)))

    def add_picture(self, search_id: str, title: str, image: Pixels, liked: bool) -> None:
        """Search again with an image as a further example, in place of any mark that it had."""
        key = short_digest(image.tobytes())

        def with_picture(search: RegionSearch) -> RegionSearch:
            # A screenshot holds a slide's pixels, which must go when that slide is removed.
            anywhere = RegionOptions(embedding_set=search.options.embedding_set)
            hits = self._regions.search(image, anywhere, title).hits
            shown = tuple(sorted({hit.slide_id for hit in hits if hit.placed}))
            jpegs = _jpeg(image, _PREVIEW_SIDE), _jpeg(image, _IMAGE_SIDE)
            picture = PictureExample(key, title, liked, _size(image), shown, *jpegs)
            return replace(search, pictures=(*_without(search, key).pictures, picture))

        self._search_again(search_id, with_picture)

    def drop_picture(self, search_id: str, key: str) -> None:
        """Search again without one of those images."""
        self._search_again(search_id, lambda search: _without(search, key))

    def search_cases(
        self,
        slide: str,
        options: CaseOptions,
        search_id: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> str:
        """As `search`, for a slide's id or file. It is answered with and without the filter."""
        before = self._catalog.snapshot()
        # A file that stays out of the archive is encoded for each of the two answers.
        share = 1.0 if options.remember else 0.5
        filtered = self._cases.similar(slide, options, portion(on_progress, 0, share))
        slide_id = filtered.slide_id
        unfiltered = replace(options, filter="none", embedding_set=filtered.embedding_set)
        plain = self._cases.similar(slide_id or slide, unfiltered, portion(on_progress, share, 1))
        title = f"Cases like {slide_id or Path(slide).name}"
        search = CaseSearch(title, options.filter, options.same_site, filtered, plain)
        picture = self._pictures.thumbnail(slide_id) if slide_id else None
        return self._keep(search, _jpegs(picture), before, search_id)

    def new_id(self) -> str:
        """An id for a search that a job has yet to make."""
        return uuid.uuid4().hex[:12]

    def get(self, search_id: str) -> Search:
        """A past search and its result, with today's labels."""
        # In this order, a slide that is removed meanwhile takes the row with it.
        slides, content = self._catalog.snapshot().slides, self._row(search_id).content
        fields = msgspec.json.decode(content)
        if "filtered" in fields:
            return _labelled_from(msgspec.convert(fields, CaseSearch), slides)
        search = msgspec.convert(fields, RegionSearch)
        hits = marked(search.result.hits, slides, search.source)
        return replace(search, result=replace(search.result, hits=hits))

    def query_image(self, search_id: str) -> Pixels:
        """The picture that was kept with a search."""
        image = self._row(search_id).image
        if image is None:
            raise SlideScoutError(f"The search {search_id} has no picture of a query.")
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

    def _search_again(self, search_id: str, change: Callable[[RegionSearch], RegionSearch]) -> None:
        before = self._catalog.snapshot()
        # Searches share sixteen locks, since a lock's file stays.
        with self._lock(f"search-{digest(search_id)[0]}"):
            search = change(self._region_search(search_id))
            if search.concept:
                self._find(search.concept, search.options, search_id)
                return
            query, (like, unlike) = self._query(search_id, search), _pictures(search)
            result = self._regions.search(query, search.options, search.title, like, unlike)
            row = self._row(search_id)  # Only now, so that one forgotten meanwhile stays forgotten.
            self._keep(replace(search, result=result), (row.preview, row.image), before, search_id)

    def _find(self, name: str, options: RegionOptions, search_id: str | None) -> str:
        before, name = self._catalog.snapshot(), self._concepts.get(name).name
        result = self._concepts.find(name, options)
        shown = (hit for hit in result.hits if not self._pictures.why_unreadable(hit.slide_id))
        best = next(shown, None)
        preview = _jpeg(self._pictures.cut(best.place), _PREVIEW_SIDE) if best else None
        search = RegionSearch(name, options, result, (0, 0), concept=name)
        if search_id:
            self._row(search_id)  # One that was forgotten meanwhile stays forgotten.
        return self._keep(search, (preview, None), before, search_id)

    def _region_search(self, search_id: str) -> RegionSearch:
        if not isinstance(search := self.get(search_id), RegionSearch):
            raise SlideScoutError(f"The search {search_id} was for a whole slide. Search again.")
        return search

    def _query(self, search_id: str, search: RegionSearch) -> Pixels | SlideRegion:
        # A kept image may be smaller than the one that was given.
        return search.source or resized(self.query_image(search_id), search.size)

    def _keep(
        self, search: Search, jpegs: _Jpegs, before: Snapshot, search_id: str | None = None
    ) -> str:
        """It is refused if a slide that it names has been removed or replaced since `before`."""
        now = self._catalog.snapshot().slides
        # Labels may yet be corrected, so they are not kept.
        stored = _labelled_from(search, {}) if isinstance(search, CaseSearch) else search
        content = msgspec.json.encode(stored, enc_hook=_plain).decode()
        gone = [(name, before.slides[name].patient) for name in before.slides.keys() - now.keys()]
        named = sorted(search.slide_ids | mentioned_slides(content, gone))
        row = SearchRow(
            search_id=search_id or self.new_id(),
            searched_at=time.time(),
            title=search.title,
            preview=jpegs[0],
            image=jpegs[1],
            content=content,
            slide_ids=named,
        )
        slides = filter(None, (before.slides.get(name) or now.get(name) for name in named))
        self._table.add(row, {slide.slide_id: slide.content_id for slide in slides})
        return row.search_id

    def _row(self, search_id: str) -> SearchRow:
        # Never cached: another process may refine a search, and that is no new revision.
        row = self._table.get(search_id)
        if row is None:
            raise SlideScoutError(
                "This archive has no such search: it was forgotten, or one of its slides was "
                "removed. Search again."
            )
        return row


def _without(search: RegionSearch, key: str) -> RegionSearch:
    return replace(search, pictures=tuple(one for one in search.pictures if one.key != key))


def _pictures(search: RegionSearch) -> tuple[list[Pixels], list[Pixels]]:
    """Those with a tick, and those with a cross."""
    like, unlike = (
        [resized(load_image(one.image), one.size) for one in search.pictures if one.liked == mark]
        for mark in (True, False)
    )
    return like, unlike


def _size(image: Pixels) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _labelled_from(search: CaseSearch, slides: Mapping[str, SlideRecord]) -> CaseSearch:
    """The search with the labels that its hits have in `slides`, and no others."""

    def relabelled(hit: CaseHit, target: str) -> CaseHit:
        slide = slides.get(hit.slide_id)
        label, patient, site, hospital = (
            slide.value(column) if slide else None
            for column in (target, "patient", "site", "hospital")
        )
        return replace(hit, label=label, patient=patient, site=site, hospital=hospital)

    filtered, plain = (
        replace(result, hits=tuple(relabelled(hit, result.target) for hit in result.hits))
        for result in (search.filtered, search.plain)
    )
    return replace(search, filtered=filtered, plain=plain)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _jpegs(image: Pixels | None) -> _Jpegs:
    if image is None:
        return None, None
    return _jpeg(image, _PREVIEW_SIDE), _jpeg(image, _IMAGE_SIDE)


def _jpeg(image: Pixels, side: int) -> bytes:
    picture, file = Image.fromarray(image), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()
