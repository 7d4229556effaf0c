"""`Archive.regions`: a search from the query as given to its marked hits, and what follows one."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from engine.arrays import Array, Pixels
from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.exchange.annotations import read_annotations
from engine.exports.links import linked, query_jpeg
from engine.geometry import placement, translation
from engine.limits import check_mpp
from engine.notes import Remedy
from engine.outlines import outline_mask
from engine.pictures import Pictures
from engine.records.lists import HitList, ShownQuery
from engine.records.regions import (
    Found,
    Hit,
    RegionOptions,
    SearchResult,
    SlideRegion,
    StainMatch,
)
from engine.regions.examples import named_region, pictured
from engine.regions.filters import Measured, checked_options, filter_notes
from engine.regions.finding import find
from engine.regions.heat_maps import heat_squares
from engine.regions.hits import marked
from engine.regions.scaling import embed_to_fit
from engine.regions.similar import Question
from engine.regions.stains import match_region
from engine.regions.stored import (
    StoredQuery,
    find_stored,
    find_unencoded,
    stored_notes,
    stored_query,
)
from engine.sets.kind import NoEncoderError
from engine.sets.opened import OpenSet, OpenSets, RegionSets
from engine.slides.images import load_image
from engine.slides.query import Query, prepare_query, region_size
from engine.store.folder import Store

QuerySource = str | Path | bytes | Image.Image | Array | SlideRegion
Asked = QuerySource | Hit

_UNNAMED = "The query"
_GLASS = (244, 244, 244)


class Regions:
    """Searches keep their indexes open between calls, and see new slides at once."""

    def __init__(self, store: Store, open_sets: OpenSets, measured: Measured) -> None:
        self._measured = measured
        self._store, self._open_sets, self._pictures = store, open_sets, Pictures(store)

    def require(self, embedding_set: str | None) -> None:
        """Refuse a set that cannot be searched, before any query is read."""
        self._open_sets.for_search(embedding_set)

    def search(
        self,
        query: Asked,
        options: RegionOptions,
        name: str = _UNNAMED,
        like: Sequence[Asked] = (),
        unlike: Sequence[Asked] = (),
    ) -> SearchResult:
        """See `Archive.search`. `name` is what errors call an image that is not a file.

        `like` and `unlike` are examples of any form, beside the regions that `options` holds.
        """
        self.require(options.embedding_set)
        started, query = time.perf_counter(), self.resolve(query)
        source = query if isinstance(query, SlideRegion) else None
        if source:
            check_mpp(options.mpp, "The query's scale", picture=True)
        asked = source or self._prepared(query, options.mpp, name)
        images, wanted = [], set[str]()
        for example, liked in [*((one, True) for one in like), *((one, False) for one in unlike)]:
            if isinstance(example := self.resolve(example), SlideRegion):
                if not liked and example.id in wanted:
                    raise SlideScoutError(
                        f"{example.id} is both an example and a counter-example. Give it once."
                    )
                if liked:
                    wanted.add(example.id)
                options = options.with_mark(example, liked)
            else:
                images.append((self._prepared(example, None, "An example"), liked))
        marked_on = {one.slide_id for one in (source, *options.like, *options.unlike) if one}
        sets = self._open_sets.for_search(options.embedding_set, marked_on)
        while True:
            try:
                result, prepared = self._answer(sets, asked, options, images, started)
                hits = marked(result.hits, sets.similar.snapshot.slides, source)
                break
            except SlideScoutError:
                # A slide may have been removed under the search. Any other fault is the user's.
                stale, sets = sets, self._open_sets.for_search(options.embedding_set, marked_on)
                if sets == stale:
                    raise
        if isinstance(prepared, StoredQuery):
            seen, size = self.picture(prepared.place), prepared.size
        else:
            seen = self._pictures.cut(source) if source and source.outline else prepared.pixels
            size = prepared.given_size
        shown = ShownQuery(query_jpeg(seen), size, result.query_mpp, source)
        name = source.id if source else str(query) if isinstance(query, str | Path) else name
        marks = tuple(liked for _, liked in images)
        found = HitList(name, hits, "search", options, query=shown, pictured=marks)
        return linked(self._store, replace(result, hits=hits), found)

    def picture(self, place: SlideRegion) -> Pixels:
        """A region's pixels at the size that a search takes it for, or else its `sketch`."""
        if self._pictures.why_unreadable(place.slide_id):
            return self.sketch(place, region_size(place.region))
        return self._pictures.cut(place)

    def sketch(self, place: SlideRegion, size: tuple[int, int]) -> Pixels:
        """A region from the slide's thumbnail, which with no pixels is a map of its patches."""
        slide = self._store.catalog.snapshot().slide(place.slide_id)
        if (thumbnail := self._pictures.thumbnail(place.slide_id)) is None:
            return np.full((size[1], size[0], 3), _GLASS, np.uint8)
        zoom = np.diag([thumbnail.shape[1] / slide.width, thumbnail.shape[0] / slide.height, 1])
        matrix = (
            translation(-0.5, -0.5) @ zoom @ placement(place.region, size) @ translation(0.5, 0.5)
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(thumbnail, matrix[:2], size, flags=flags, borderValue=_GLASS)

    def resolve(self, query: Asked) -> QuerySource:
        """The region of a hit, of its id or of a slide's. Anything else is returned as it is."""
        if isinstance(query, Hit):
            return query.place
        if not isinstance(query, str) or os.path.isfile(query):  # noqa: PTH113  Path's can raise.
            return query
        return named_region(self._store.catalog.snapshot(), query) or query

    def named(self, region_id: str) -> SlideRegion:
        """The same for text that must be such an id, and is never taken for a file."""
        snapshot = self._store.catalog.snapshot()
        if place := named_region(snapshot, region_id):
            return place
        raise SlideScoutError(
            f"{region_id!r} is no slide's id, and no hit's or region's.", Remedy.LIST_SLIDES
        )

    def heat_map(
        self,
        query: Asked,
        slide_id: str,
        mpp: float | None = None,
        embedding_set: str | None = None,
    ) -> Array:
        """Rows of level-0 centre x, centre y, side and similarity to the query, over one slide."""
        query = self.resolve(query)
        shown = [slide_id, *([query.slide_id] if isinstance(query, SlideRegion) else [])]
        searched = self._open_sets.for_search(embedding_set, shown).similar
        position = searched.position(slide_id)
        prepared: Query | StoredQuery
        if isinstance(query, SlideRegion) and stored_notes(searched, query.slide_id) is not None:
            prepared = stored_query(searched, query)
            embedded = prepared.embedded
        else:
            prepared = self._prepared(query, mpp)
            allowed = np.arange(len(searched.slides)) == position
            embedded = embed_to_fit(searched, prepared, prepared.mpp, allowed)
        return heat_squares(searched, position, embedded, prepared.mpp)

    def other_sections(self, slide_id: str) -> list[str]:
        """The patient's other slides that have pixels."""
        snapshot = self._store.catalog.snapshot()
        patient = snapshot.slide(slide_id).patient_key
        return [
            other.slide_id
            for other in snapshot.slides.values()
            if other.patient_key == patient and other.slide_id != slide_id and other.has_pixels
        ]

    def other_stains(self, spot: SlideRegion) -> list[StainMatch]:
        """The same spot on each of those that can be read."""
        slide = self._store.catalog.snapshot().slide
        return [
            match_region(self._store, slide(spot.slide_id), spot.region, slide(other))
            for other in self.other_sections(spot.slide_id)
            if not self._pictures.why_unreadable(other)
        ]

    def annotated(self, slide_id: str, path: Path) -> list[tuple[str, SlideRegion]]:
        """The name and region of each shape on that slide, from an annotation file or our zip."""
        slide = self._store.catalog.snapshot().slide(slide_id)
        slide_file = self._store.path_of(slide)
        return [
            (annotation.name, SlideRegion(slide_id, annotation.region, annotation.outline))
            for annotation in read_annotations(path, slide.origin, slide_id, slide_file)
        ]

    def checked(self, searched: OpenSet, options: RegionOptions) -> RegionOptions:
        """The options as they apply to that set just now. They are not to be kept."""
        return checked_options(searched, options, self._measured)

    def _answer(
        self,
        sets: RegionSets,
        asked: Query | SlideRegion,
        options: RegionOptions,
        images: Sequence[tuple[Query, bool]],
        started: float,
    ) -> tuple[SearchResult, Query | StoredQuery]:
        origin = asked if isinstance(asked, SlideRegion) else None
        notes = stored_notes(sets.similar, origin.slide_id) if origin else None
        query: Query | StoredQuery
        if isinstance(asked, SlideRegion) and notes is not None:
            query = stored_query(sets.similar, asked)
            can_locate = sets.locate and not self._pictures.why_unreadable(asked.slide_id)
            pixels = self._prepared(asked, None) if can_locate else None
            finder = partial(find_stored, sets, query, pixels=pixels)
        else:
            query = self._prepared(asked, None) if isinstance(asked, SlideRegion) else asked
            finder = partial(_find_encoded, sets, query)
        mpp = query.mpp and query.mpp / query.shrink
        pictures = [pictured(sets, picture, liked, mpp) for picture, liked in images]
        question = Question(self.checked(sets.similar, options), pictures, origin)
        result = _search(sets, finder, query.shrink, question, started)
        return replace(result, notes=(*(notes or ()), *result.notes)), query

    def _prepared(self, query: QuerySource, mpp: float | None, name: str = _UNNAMED) -> Query:
        check_mpp(mpp, "The query's scale", picture=True)
        if isinstance(query, SlideRegion):
            # The tissue beyond an outline stays in view, as it was when the slide was encoded.
            image = self._pictures.cut(replace(query, outline=None))
            size = image.shape[1], image.shape[0]
            drawn = outline_mask(query.outline, query.region, size) if query.outline else None
            mpp = self._store.catalog.snapshot().slide(query.slide_id).mpp
            mpp = mpp and mpp * query.region.width / size[0]
            return prepare_query(image, f"The region on {query.slide_id}", mpp, drawn)
        if isinstance(query, str | Path):
            name = str(query)
            if name.lower().endswith((".geojson", ".json", ".xml", ".ndpa", ".zip")):
                raise SlideScoutError(f"{name} looks like annotations.", Remedy.NAME_SLIDE)
        return prepare_query(load_image(query, name), name, mpp)


def search_regions(sets: RegionSets, image: Pixels, question: Question) -> SearchResult:
    """Search two sets for an image."""
    started = time.perf_counter()
    query = prepare_query(image, _UNNAMED, question.options.mpp)
    return _search(sets, partial(_find_encoded, sets, query), query.shrink, question, started)


def _find_encoded(sets: RegionSets, query: Query, question: Question) -> Found:
    searched, options = sets.similar, question.options
    check_weights(searched.embedding_set)
    if sets.one_step:
        return searched.kind.search(searched, query, searched.passing(options.only), options.k)
    try:
        found = find(sets, query, question)
    except NoEncoderError as refusal:
        return find_unencoded(sets, query, question, refusal)
    if all(hit.placed for hit in found.hits):
        return found
    return replace(found, notes=(*found.notes, *searched.kind.picture_notes(searched)))


def _search(
    sets: RegionSets,
    finder: Callable[[Question], Found],
    shrink: float,
    question: Question,
    started: float,
) -> SearchResult:
    searched, options = sets.similar, question.options
    notes = filter_notes(searched, options.only)
    if not searched.passing(options.only).any():
        found = Found(())
    elif sets.one_step and (question.pictures or options.steered):
        cause = f"{searched.embedding_set.name} keeps one place, and cannot be steered."
        raise SlideScoutError(cause, Remedy.SWITCH_SET)
    else:
        found = finder(question)
        only_placed = found.hits and all(hit.placed for hit in found.hits)
        if len(found.hits) < options.k and not (sets.one_step or only_placed):
            few = f"Only {len(found.hits)} different places of this size pass the filters."
            found = replace(found, notes=(*found.notes, few))
    seconds, query_mpp = time.perf_counter() - started, found.query_mpp and found.query_mpp / shrink
    return SearchResult(
        found.hits, seconds, notes + found.notes, query_mpp, searched.embedding_set.name
    )
