"""Region search over an archive: reading the query, choosing the set, and follow-up questions."""

import os
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.exchange.annotations import read_annotations
from engine.limits import check_mpp
from engine.records.slides import SlideRecord
from engine.regions.finding import choose_view
from engine.regions.filters import EVERY_SLIDE, SlideFilter
from engine.regions.heat_maps import heat_map
from engine.regions.libraries import Libraries
from engine.slides.query import prepare_query, region_image
from engine.records.regions import SearchResult, SlideRegion
from engine.regions.search import search_regions
from engine.regions.slide_files import is_in_place, open_indexed
from engine.regions.stains import StainMatch, match_region
from engine.slides.images import load_image
from engine.store.folder import Store

QuerySource = str | Path | bytes | Image.Image | Array | SlideRegion

_UNNAMED = "The query"


@dataclass(frozen=True)
class RegionOptions:
    """See `Archive.search`."""

    k: int = 10
    mpp: float | None = None
    only: SlideFilter = EVERY_SLIDE
    embedding_set: str | None = None


class Regions:
    """Searches keep their indexes open between calls, and see new slides at once."""

    def __init__(self, store: Store, libraries: Libraries) -> None:
        self._store, self._libraries = store, libraries

    def require(self, embedding_set: str | None) -> None:
        """Refuse a set that cannot be searched, before any query is read."""
        self._libraries.get(embedding_set)

    def search(
        self, query: QuerySource, options: RegionOptions, name: str = _UNNAMED
    ) -> SearchResult:
        """See `Archive.search`. `name` is what errors call an image that is not a file."""
        library = self._libraries.get(options.embedding_set)
        image, name, mpp = self._read(query, options.mpp, name)
        while True:
            try:
                return search_regions(
                    library, image, k=options.k, name=name, mpp=mpp, only=options.only
                )
            except SlideScoutError:
                # A slide may have been removed under the search. Any other fault is the user's.
                stale, library = library, self._libraries.get(options.embedding_set)
                if library is stale:
                    raise

    def heat_map(self, query: QuerySource, slide_id: str, mpp: float | None = None) -> Array:
        """Rows of level-0 centre x, centre y, side and similarity to the query, over one slide."""
        library = self._libraries.get("dense")
        if slide_id not in library.positions:
            raise SlideScoutError(f"A heat map needs {slide_id} indexed with the dense method.")
        prepared = prepare_query(*self._read(query, mpp))
        allowed = SlideFilter(in_slide=slide_id).allowed(library.slides)
        view = choose_view(library, prepared, prepared.mpp, allowed)
        return heat_map(library, view, prepared.mpp, library.positions[slide_id])

    def why_unreadable(self, slide: SlideRecord) -> str | None:
        """Why the slide's pixels cannot be read just now, with the remedy. None if they can."""
        # Opening is slow, so it is left to say what is wrong.
        if not (is_in_place(self._store, slide) and os.access(self._store.path_of(slide), os.R_OK)):
            try:
                open_indexed(self._store, slide).close()
            except SlideScoutError as error:
                return str(error)
        return None

    def other_sections(self, slide: SlideRecord) -> list[SlideRecord]:
        """The patient's other slides that have pixels."""
        return [
            other
            for other in self._store.catalog.snapshot().slides.values()
            if other.patient_key == slide.patient_key
            and other.slide_id != slide.slide_id
            and other.has_pixels
        ]

    def other_stains(self, spot: SlideRegion) -> list[StainMatch]:
        """The same spot on each of the patient's other slides that can be read."""
        source = self._store.catalog.snapshot().slide(spot.slide_id)
        return [
            match_region(self._store, source, spot.region, other)
            for other in self.other_sections(source)
            if not self.why_unreadable(other)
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
        if not isinstance(query, SlideRegion):
            name = str(query) if isinstance(query, str | Path) else name
            if isinstance(query, str | Path) and name.lower().endswith(
                (".geojson", ".json", ".xml", ".zip")
            ):
                raise SlideScoutError(
                    f"{name} looks like annotations. Name the slide that they are on, with --on."
                )
            return load_image(query, name), name, mpp
        record = self._store.catalog.snapshot().slide(query.slide_id)
        with open_indexed(self._store, record) as slide:
            image = region_image(slide, query.region)
        mpp = record.mpp and record.mpp * query.region.width / image.shape[1]
        return image, f"The region on {query.slide_id}", mpp
