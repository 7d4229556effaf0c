"""A search with its result, in the form in which it is kept."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from engine.learning.labels import stated
from engine.cases.ranking import Filter
from engine.records.cases import CaseHit, CaseResult
from engine.geometry import Region
from engine.records.slides import SlideRecord
from engine.regions.filters import SlideFilter
from engine.records.regions import Hit, SearchResult, SlideRegion
from engine.services.regions import RegionOptions

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class RegionSearch:
    """A search for an image of `size` (width, height), which shows `source` if that is known."""

    title: str
    options: RegionOptions
    result: SearchResult
    size: tuple[int, int]
    source: SlideRegion | None = None

    @property
    def slide_ids(self) -> set[str]:
        """Every slide that the search shows."""
        places: list[Hit | SlideRegion | None] = [*self.result.hits, self.source]
        return {place.slide_id for place in places if place}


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


def labelled_from(search: Search, slides: Mapping[str, SlideRecord]) -> Search:
    """The search with the labels that its hits have in `slides`, and no others."""
    if isinstance(search, RegionSearch):
        return search

    def relabelled(hit: CaseHit, target: str) -> CaseHit:
        slide = slides.get(hit.slide_id)
        label, patient, site, hospital = (
            stated(slide, column) if slide else None
            for column in (target, "patient", "site", "hospital")
        )
        return replace(hit, label=label, patient=patient, site=site, hospital=hospital)

    filtered, plain = (
        replace(result, hits=tuple(relabelled(hit, result.target) for hit in result.hits))
        for result in (search.filtered, search.plain)
    )
    return replace(search, filtered=filtered, plain=plain)


def to_json(search: Search) -> str:
    """The search as it is stored: without its hits' labels, which may yet be corrected."""
    search = labelled_from(search, {})
    return json.dumps(asdict(search), default=lambda number: number.item())


def from_json(text: str) -> Search:
    """Read what `to_json` wrote."""
    fields = json.loads(text)
    if "filtered" in fields:
        filtered, plain = _cases(fields["filtered"]), _cases(fields["plain"])
        return _built(CaseSearch, fields, filtered=filtered, plain=plain)
    options, result, source = fields["options"], fields["result"], fields["source"]
    hits = tuple(map(_hit, result["hits"]))
    return _built(
        RegionSearch,
        fields,
        options=_built(RegionOptions, options, only=_built(SlideFilter, options["only"])),
        result=_built(SearchResult, result, hits=hits),
        source=source and SlideRegion(source["slide_id"], Region(**source["region"])),
    )


def _hit(fields: dict[str, Any]) -> Hit:
    return _built(Hit, fields, region=Region(**fields["region"]))


def _cases(fields: dict[str, Any]) -> CaseResult:
    return _built(CaseResult, fields, hits=tuple(_built(CaseHit, hit) for hit in fields["hits"]))


def _built(kind: Callable[..., _Record], fields: dict[str, Any], **nested: object) -> _Record:
    return kind(**{name: _tupled(value) for name, value in fields.items()} | nested)


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
