"""A search with its result, in the form in which it is kept."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from engine.cases.ranking import Filter
from engine.cases.results import CaseHit, CaseResult
from engine.geometry import Region
from engine.regions.results import Hit, SearchResult, SlideFilter, SlideRegion


@dataclass(frozen=True)
class RegionOptions:
    """What `Archive.search` takes beside the query."""

    k: int = 12
    mpp: float | None = None
    only: SlideFilter = SlideFilter()  # noqa: RUF009 (it is frozen)
    embedding_set: str | None = None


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


def to_json(search: Search) -> str:
    """The search as it is stored."""
    return json.dumps(asdict(search), default=lambda number: number.item())


def from_json(text: str) -> Search:
    """Read what `to_json` wrote."""
    fields = json.loads(text)
    if "filtered" in fields:
        return CaseSearch(**fields | {key: _cases(fields[key]) for key in ("filtered", "plain")})
    options, result, source = fields["options"], fields["result"], fields["source"]
    hits = tuple(map(_hit, result["hits"]))
    return RegionSearch(
        fields["title"],
        RegionOptions(**options | {"only": SlideFilter(**options["only"])}),
        SearchResult(**result | {"hits": hits, "notes": tuple(result["notes"])}),
        tuple(fields["size"]),
        source and SlideRegion(source["slide_id"], Region(**source["region"])),
    )


def _hit(fields: dict[str, Any]) -> Hit:
    matches = tuple(map(tuple, fields["matches"]))
    return Hit(**fields | {"region": Region(**fields["region"]), "matches": matches})


def _cases(fields: dict[str, Any]) -> CaseResult:
    hits = tuple(CaseHit(**hit) for hit in fields["hits"])
    return CaseResult(**fields | {"hits": hits, "notes": tuple(fields["notes"])})
