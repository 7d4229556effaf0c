"""`Archive.regions`: a search from the query as given to its marked hits, and what follows one."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from engine.arrays import Array, Pixels, unit_rows
from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.exchange.annotations import read_annotations
from engine.exchange.headers import column_name
from engine.exports.links import linked, query_jpeg
from engine.limits import MAX_HITS, check_hit_count, check_mpp, check_range
from engine.naming import folded
from engine.notes import Remedy
from engine.outlines import outline_mask
from engine.pictures import Pictures
from engine.records.lists import HitList, ShownQuery
from engine.records.regions import (
    Found,
    RegionOptions,
    SearchResult,
    SlideFilter,
    SlideRegion,
    StainMatch,
)
from engine.records.slides import NAMED_COLUMNS
from engine.regions.examples import named_region, pictured
from engine.regions.finding import find
from engine.regions.hits import marked
from engine.regions.scaling import embed_to_fit
from engine.regions.similar import Question
from engine.regions.stains import match_region
from engine.sets.opened import OpenSet, OpenSets, RegionSets
from engine.slides.images import load_image
from engine.slides.query import Query, prepare_query
from engine.store.columns import PATIENT_OR_ID
from engine.store.folder import Store
from engine.wording import UNKNOWN_PATIENTS

QuerySource = str | Path | bytes | Image.Image | Array | SlideRegion

_UNNAMED = "The query"


class Regions:
    """Searches keep their indexes open between calls, and see new slides at once."""

    def __init__(self, store: Store, open_sets: OpenSets) -> None:
        self._store, self._open_sets, self._pictures = store, open_sets, Pictures(store)

    def require(self, embedding_set: str | None) -> None:
        """Refuse a set that cannot be searched, before any query is read."""
        self._open_sets.for_search(embedding_set)

    def search(
        self,
        query: QuerySource,
        options: RegionOptions,
        name: str = _UNNAMED,
        like: Sequence[QuerySource] = (),
        unlike: Sequence[QuerySource] = (),
    ) -> SearchResult:
        """See `Archive.search`. `name` is what errors call an image that is not a file.

        `like` and `unlike` are examples of any form, beside the regions that `options` holds.
        """
        sets, started = self._open_sets.for_search(options.embedding_set), time.perf_counter()
        query = self.resolve(query)
        prepared = self._prepared(query, options.mpp, name)
        source = query if isinstance(query, SlideRegion) else None
        mpp, images = prepared.mpp and prepared.mpp / prepared.shrink, []
        for example, liked in [*((one, True) for one in like), *((one, False) for one in unlike)]:
            if isinstance(example := self.resolve(example), SlideRegion):
                options = options.with_mark(example, liked)
            else:
                images.append((self._prepared(example, None, "An example"), liked))
        while True:
            try:
                pictures = [pictured(sets, picture, liked, mpp) for picture, liked in images]
                question = Question(options, pictures, source.slide_id if source else None)
                result = _search(sets, prepared, question, started)
                hits = marked(result.hits, sets.similar.snapshot.slides, source)
                break
            except SlideScoutError:
                # A slide may have been removed under the search. Any other fault is the user's.
                stale, sets = sets, self._open_sets.for_search(options.embedding_set)
                if sets == stale:
                    raise
        seen = self._pictures.cut(source) if source and source.outline else prepared.pixels
        shown = ShownQuery(query_jpeg(seen), prepared.given_size, result.query_mpp, source)
        name = source.id if source else str(query) if isinstance(query, str | Path) else name
        marks = tuple(liked for _, liked in images)
        found = HitList(name, hits, "search", options, query=shown, pictured=marks)
        return linked(self._store, replace(result, hits=hits), found)

    def resolve(self, query: QuerySource) -> QuerySource:
        """The region that a slide's id or a hit's names. Anything else is returned as it is."""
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
        query: QuerySource,
        slide_id: str,
        mpp: float | None = None,
        embedding_set: str | None = None,
    ) -> Array:
        """Rows of level-0 centre x, centre y, side and similarity to the query, over one slide."""
        searched = self._open_sets.for_search(embedding_set).similar
        position = searched.position(slide_id)
        prepared = self._prepared(self.resolve(query), mpp)
        allowed = np.arange(len(searched.slides)) == position
        embedded = embed_to_fit(searched, prepared, prepared.mpp, allowed)
        anchors, slide_mpp = searched.vectors(position), searched.slides[position].mpp
        similarity = anchors.at(None) @ unit_rows(embedded.vectors.mean(axis=0))
        level = anchors.places[np.argmax(similarity), 2]
        if prepared.mpp and slide_mpp:
            # The level at the query's own scale, if the slide has one.
            error = np.abs(np.log2(anchors.levels * slide_mpp / (prepared.mpp * embedded.shrink)))
            level = anchors.levels[error.argmin()] if error.min() <= 0.55 else level
        rows = anchors.places[:, 2] == level
        sides = anchors.places[rows, 2] * searched.embedding_set.stride
        return np.column_stack([anchors.places[rows, :2], sides, similarity[rows]])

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
        """The name and region of each shape on that slide, from QuPath, ASAP or our own zip."""
        slide = self._store.catalog.snapshot().slide(slide_id)
        return [
            (annotation.name, SlideRegion(slide_id, annotation.region, annotation.outline))
            for annotation in read_annotations(path, slide.origin, slide_id)
        ]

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
            if name.lower().endswith((".geojson", ".json", ".xml", ".zip")):
                raise SlideScoutError(f"{name} looks like annotations.", Remedy.NAME_SLIDE)
        return prepare_query(load_image(query, name), name, mpp)


def search_regions(sets: RegionSets, image: Pixels, question: Question) -> SearchResult:
    """Search two sets for an image."""
    started = time.perf_counter()
    return _search(sets, prepare_query(image, _UNNAMED, question.options.mpp), question, started)


def _search(sets: RegionSets, query: Query, question: Question, started: float) -> SearchResult:
    searched = sets.similar
    options = _checked(searched, question.options)
    k, only = options.k, options.only
    check_weights(searched.embedding_set)
    notes = _filter_notes(searched, only)
    if not searched.passing(only).any():
        found = Found((), (_no_slide(searched, only),))
    elif sets.locate is searched:
        if question.pictures or options.steered:
            cause = f"{searched.embedding_set.name} keeps one place, and cannot be steered."
            raise SlideScoutError(cause, Remedy.SWITCH_SET)
        found = searched.kind.search(searched, query, searched.passing(only), k)
    else:
        found = find(sets, query, replace(question, options=options))
        if len(found.hits) < k:
            few = f"Only {len(found.hits)} different places of this size pass the filters."
            found = replace(found, notes=(*found.notes, few))
    seconds, query_mpp = (
        time.perf_counter() - started,
        found.query_mpp and found.query_mpp / query.shrink,
    )
    return SearchResult(
        found.hits, seconds, notes + found.notes, query_mpp, searched.embedding_set.name
    )


def _checked(searched: OpenSet, options: RegionOptions) -> RegionOptions:
    """The options with their columns under the names that the archive stores."""
    check_hit_count(options.k)
    if options.per_patient is not None:
        check_range("number of hits for a patient", options.per_patient, 1, MAX_HITS)

    def column(name: str) -> str:
        if len(searched.columns.codes(stored := column_name(name))[1]) > 1:
            return stored
        held = {*NAMED_COLUMNS, *(column for slide in searched.slides for column in slide.columns)}
        filled = sorted(one for one in held if len(searched.columns.codes(one)[1]) > 1)
        raise SlideScoutError(
            f"No slide has a value for {name!r}. "
            f"The label columns are: {', '.join(filled) or 'none'}."
        )

    where: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, values in options.only.where:
        where[column(name)] += values
    by = None if options.by is None or folded(options.by) == "none" else column(options.by)
    return replace(options, by=by, only=replace(options.only, where=tuple(where.items())))


def _filter_notes(searched: OpenSet, only: SlideFilter) -> tuple[str, ...]:
    if only.in_slide is not None:
        searched.position(only.in_slide)
    if not only.left_out:
        return ()
    notes = [
        f"No slide belongs to patient {patient!r}, so none was left out."
        for patient in only.left_out
        if not searched.columns.among(PATIENT_OR_ID, [patient]).any()
    ]
    if searched.columns.among("patient", [None]).any():
        notes.append(UNKNOWN_PATIENTS)
    return tuple(notes)


def _no_slide(searched: OpenSet, only: SlideFilter) -> str:
    message = "No slide passes the filters."
    for column, _ in only.wanted:
        values = sorted({slide.value(column) or "" for slide in searched.slides} - {""})
        message += f" The values of {column} are: {', '.join(values[:30]) or 'none'}."
    return message
