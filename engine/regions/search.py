"""`Archive.regions`: a search from the query as given to its marked hits, and what follows one."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from engine.arrays import Array, Pixels, unit_rows
from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.exchange.annotations import read_annotations
from engine.limits import check_hit_count, check_mpp
from engine.notes import Remedy
from engine.pictures import Pictures
from engine.records.regions import (
    EVERY_SLIDE,
    Found,
    RegionOptions,
    SearchResult,
    SlideFilter,
    SlideRegion,
    StainMatch,
)
from engine.regions.finding import find
from engine.regions.hits import marked
from engine.regions.scaling import embed_to_fit
from engine.regions.stains import match_region
from engine.sets.opened import OpenSet, OpenSets, RegionSets
from engine.slides.images import load_image
from engine.slides.query import prepare_query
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
        self, query: QuerySource, options: RegionOptions, name: str = _UNNAMED
    ) -> SearchResult:
        """See `Archive.search`. `name` is what errors call an image that is not a file."""
        sets = self._open_sets.for_search(options.embedding_set)
        image, name, mpp = self._read(query, options.mpp, name)
        source = query if isinstance(query, SlideRegion) else None
        while True:
            try:
                result = search_regions(sets, image, options.k, mpp, options.only, name)
                return replace(
                    result, hits=marked(result.hits, sets.similar.snapshot.slides, source)
                )
            except SlideScoutError:
                # A slide may have been removed under the search. Any other fault is the user's.
                stale, sets = sets, self._open_sets.for_search(options.embedding_set)
                if sets == stale:
                    raise

    def heat_map(
        self,
        query: QuerySource,
        slide_id: str,
        mpp: float | None = None,
        embedding_set: str | None = None,
    ) -> Array:
        """Rows of level-0 centre x, centre y, side and similarity to the query, over one slide."""
        searched = self._open_sets.for_search(embedding_set).similar
        position = _position(searched, slide_id)
        prepared = prepare_query(*self._read(query, mpp))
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
            (annotation.name, SlideRegion(slide_id, annotation.region))
            for annotation in read_annotations(path, slide.origin, slide_id)
        ]

    def _read(
        self, query: QuerySource, mpp: float | None, name: str = _UNNAMED
    ) -> tuple[Pixels, str, float | None]:
        """The query's pixels, its name for errors, and its scale."""
        check_mpp(mpp, "The query's scale", picture=True)
        if isinstance(query, SlideRegion):
            image, mpp = (
                self._pictures.cut(query),
                self._store.catalog.snapshot().slide(query.slide_id).mpp,
            )
            mpp = mpp and mpp * query.region.width / image.shape[1]
            return image, f"The region on {query.slide_id}", mpp
        if isinstance(query, str | Path):
            name = str(query)
            if name.lower().endswith((".geojson", ".json", ".xml", ".zip")):
                raise SlideScoutError(f"{name} looks like annotations.", Remedy.NAME_SLIDE)
        return load_image(query, name), name, mpp


def search_regions(
    sets: RegionSets,
    image: Pixels,
    k: int,
    mpp: float | None = None,
    only: SlideFilter = EVERY_SLIDE,
    name: str = _UNNAMED,
) -> SearchResult:
    """Search two sets for an image; `name` is what errors call it."""
    started, searched = time.perf_counter(), sets.similar
    check_hit_count(k)
    check_weights(searched.embedding_set)
    query = prepare_query(image, name, mpp)
    notes = _filter_notes(searched, only)
    if not searched.passing(only).any():
        found = Found((), (_no_slide(searched, only),))
    elif sets.locate is searched:
        found = searched.kind.search(searched, query, searched.passing(only), k)
    else:
        found = find(sets, query, only, k)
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


def _position(searched: OpenSet, slide_id: str) -> int:
    if searched.snapshot.slide(slide_id).slide_id not in searched.positions:
        cause = f"{slide_id} is not in the set {searched.embedding_set.name}."
        raise SlideScoutError(cause, Remedy.ADD_TO_SET)
    return searched.positions[slide_id]


def _filter_notes(searched: OpenSet, only: SlideFilter) -> tuple[str, ...]:
    if only.in_slide is not None:
        _position(searched, only.in_slide)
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
    for column in ("site", "label"):
        if getattr(only, column) is not None:
            values = sorted({slide.value(column) or "" for slide in searched.slides} - {""})
            message += f" The archive's {column}s are: {', '.join(values[:30]) or 'none'}."
    return message
