"""A search with its result, in the form in which it is kept."""

from dataclasses import dataclass, field

from engine.records.cases import CaseResult, Filter
from engine.records.regions import Hit, RegionOptions, SearchResult, SlideRegion


@dataclass(frozen=True)
class PictureExample:
    """An image of `size` with a tick or a cross, kept as JPEGs. Its tissue is on `slide_ids`."""

    key: str
    title: str
    liked: bool
    size: tuple[int, int]
    slide_ids: tuple[str, ...]
    preview: bytes = field(repr=False)
    image: bytes = field(repr=False)


@dataclass(frozen=True)
class RegionSearch:
    """A search for an image of `size` (width, height), which shows `source` if that is known.

    The examples that are regions are in `options`, and the rest in `pictures`. A search for a
    `concept`, given by its name, has no image and no examples of its own.
    """

    title: str
    options: RegionOptions
    result: SearchResult
    size: tuple[int, int]
    source: SlideRegion | None = None
    pictures: tuple[PictureExample, ...] = ()
    concept: str | None = None

    @property
    def slide_ids(self) -> set[str]:
        """Every slide that the search shows."""
        places: list[Hit | SlideRegion | None] = [*self.result.hits, self.source]
        places += [*self.options.like, *self.options.unlike]
        pictured = {slide_id for picture in self.pictures for slide_id in picture.slide_ids}
        return {place.slide_id for place in places if place} | pictured


@dataclass(frozen=True)
class CaseSearch:
    """A search for a whole slide, answered with a label `filter` and, as `plain`, with none."""

    title: str
    filter: Filter
    same_site: bool
    filtered: CaseResult
    plain: CaseResult

    @property
    def slide_ids(self) -> set[str]:
        """Every slide that the search shows."""
        hits = [*self.filtered.hits, *self.plain.hits]
        return {*(hit.slide_id for hit in hits), *filter(None, [self.filtered.slide_id])}


Search = RegionSearch | CaseSearch


@dataclass(frozen=True)
class SearchSummary:
    """Enough of a past search to list it."""

    search_id: str
    searched_at: float
    title: str
    preview: bytes | None
