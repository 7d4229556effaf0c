"""What goes into a region search, and what comes out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from engine.errors import SlideScoutError
from engine.geometry import Region
from engine.naming import folded
from engine.notes import Noted
from engine.outlines import area_of, outline_of, smallest_rectangle
from engine.records.slides import Labelled

if TYPE_CHECKING:
    from PIL import Image

    from engine.records.lists import HitList

Box = tuple[int, int, int, int]
"""Left, top, width and height, in an image's pixels."""


@dataclass(frozen=True)
class SlideRegion:
    """A rotated rectangle on an indexed slide, or only what lies within an `outline` in it."""

    slide_id: str
    region: Region
    outline: str | None = field(default=None, repr=False)

    @classmethod
    def drawn(cls, slide_id: str, *rings: Sequence[Sequence[float]]) -> "SlideRegion":
        """A polygon, given as its level-0 corners and then those of any holes."""
        area = area_of([[np.array(ring, float) for ring in rings]])
        if (region := smallest_rectangle(area)) is None:
            raise SlideScoutError("The outline encloses nothing. Draw it round the tissue.")
        return cls(slide_id, region, outline_of(area, region))

    @property
    def id(self) -> str:
        """`SLIDE_ID@X,Y,WIDTH,HEIGHT,ANGLE`, which names it as a query or an example."""
        region = self.region
        numbers = region.x, region.y, region.width, region.height, region.angle
        return f"{self.slide_id}@{','.join(str(round(number)) for number in numbers)}"


class Link(Protocol):
    """The way back from a result to its archive."""

    def image(self, place: SlideRegion, size: int | None, mpp: float | None) -> "Image.Image": ...

    def frame(self, found: "HitList") -> Any: ...

    def gallery(self, found: "HitList") -> str: ...


class _Linked:
    """The link is no field, so it is not compared, printed or stored."""

    def linked(self, link: Link, about: object) -> Self:
        """A copy that can reach its archive. `about` is a hit's slide, or a result's list."""
        copy = replace(self)  # type: ignore[type-var]
        vars(copy)["_linked"] = link, about
        return copy

    def _link(self) -> tuple[Link, Any]:
        if "_linked" not in vars(self):
            # An AttributeError, so that editors and `hasattr` pass over it.
            raise AttributeError(f"This {type(self).__name__} is not as an archive gave it.")
        return vars(self)["_linked"]


@dataclass(frozen=True)
class Hit(_Linked):
    """A place that answers a query. `same_tissue` means that the pixels were compared and agree.

    `score` is at most 1: pixel correlation for the same tissue. For similar tissue it is
    set against the archive's own best matches, and the hit is `weak` under 0.5.
    `matches` pairs points of the query with points of the slide: (query x, y, slide x, y).
    `unchecked` means that keypoints place the query here, but the slide's file could not be read.
    `part` is the left, top, width and height of what `region` shows of the query; None for all.
    `own_patient` marks the patient whom the query comes from.
    `by_label` means that its slide's own label counted towards its rank.
    """

    slide_id: str
    region: Region
    score: float
    same_tissue: bool = False
    matches: tuple[tuple[float, float, float, float], ...] = field(default=(), repr=False)
    unchecked: bool = False
    part: Box | None = None
    own_patient: bool = False
    weak: bool = False
    by_label: bool = False

    @property
    def place(self) -> SlideRegion:
        """The hit as a query or an example."""
        return SlideRegion(self.slide_id, self.region)

    @property
    def id(self) -> str:
        """The same as text."""
        return self.place.id

    @property
    def placed(self) -> bool:
        """Whether this is where the query comes from, checked or not."""
        return self.same_tissue or self.unchecked

    @property
    def label(self) -> str | None:
        """Its slide's diagnosis when it was found."""
        return self._link()[1].label

    @property
    def patient(self) -> str | None:
        """Its slide's patient."""
        return self._link()[1].patient

    @property
    def site(self) -> str | None:
        """Its slide's site."""
        return self._link()[1].site

    @property
    def hospital(self) -> str | None:
        """Its slide's hospital."""
        return self._link()[1].hospital

    @property
    def columns(self) -> Mapping[str, str]:
        """Its slide's other label columns."""
        return dict(self._link()[1].columns)

    def image(self, size: int | None = None, mpp: float | None = None) -> "Image.Image":
        """Its pixels, turned as the query is: a square of `size` px, or at `mpp`, or both."""
        return self._link()[0].image(self.place, size, mpp)


def all_weak(hits: Sequence[Hit]) -> bool:
    """See `SearchResult.nothing_alike`."""
    others = [hit for hit in hits if not hit.own_patient]
    return bool(others) and all(hit.weak for hit in others)


def hit_class(hit: Hit) -> str:
    """What a hit is called in figures and in QuPath."""
    if hit.unchecked:
        return "Likely place"
    return "Same tissue" if hit.same_tissue else "Similar tissue"


@dataclass(frozen=True)
class Found:
    """What a search found, as yet unmarked. `query_mpp` refers to the prepared query's pixels."""

    hits: tuple[Hit, ...]
    notes: tuple[str, ...] = ()
    query_mpp: float | None = None


@dataclass(frozen=True)
class SearchResult(Noted, _Linked):
    """Hits, best first, with advice in `notes`. `query_mpp` is the query's scale, if known.

    `embedding_set` is the set in which similar tissue was sought.
    """

    hits: tuple[Hit, ...]
    seconds: float
    notes: tuple[str, ...] = ()
    query_mpp: float | None = None
    embedding_set: str | None = None

    @property
    def nothing_alike(self) -> bool:
        """Whether there are hits in other patients, and all of them are weak."""
        return all_weak(self.hits)

    def listed(self) -> "HitList":
        """The hits with what led to them, as far as that is known."""
        from engine.records.lists import HitList  # Which imports this module.

        if "_linked" in vars(self):
            return self._link()[1]
        return HitList("", self.hits, embedding_set=self.embedding_set)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each hit, and the columns of an exported table."""
        return self._way_back().frame(self.listed())

    def _repr_html_(self) -> str | None:
        return self._way_back().gallery(self.listed()) if self.hits else None

    def _way_back(self) -> Link:
        # `dataclasses.replace` drops a result's link, but the hits that it keeps have theirs.
        return (self.hits[0] if self.hits else self)._link()[0]


@dataclass(frozen=True)
class SlideFilter:
    """Which slides may be hits.

    `exclude_patient` names one patient or several. A slide with no patient is excluded by its id.
    `where` pairs label columns with the values of which a slide must have one, or with comparisons
    that it must all meet. A search turns those into the ids of the slides `among` which it looks,
    and counts for each such column the slides whose number is `unknown`.
    """

    site: str | None = None
    label: str | None = None
    exclude_patient: str | tuple[str, ...] | None = None
    in_slide: str | None = None
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    among: frozenset[str] | None = None
    unknown: tuple[tuple[str, int], ...] = ()

    @property
    def wanted(self) -> list[tuple[str, tuple[str, ...]]]:
        """`where`, with the site and the label."""
        named = ("site", self.site), ("label", self.label)
        return [*((column, (one,)) for column, one in named if one is not None), *self.where]

    @property
    def left_out(self) -> tuple[str, ...]:
        """The patients to leave out."""
        named = self.exclude_patient
        return (named,) if isinstance(named, str) else named or ()

    def without(self, slide: Labelled) -> "SlideFilter":
        """This filter, leaving out the slide's patient as well."""
        if self.excludes(slide):
            return self
        return replace(self, exclude_patient=(*self.left_out, slide.patient_or_id))

    def excludes(self, slide: Labelled) -> bool:
        """Whether the slide is of a patient to leave out."""
        return _among(slide.patient_or_id, self.left_out)

    def admits(self, slide: Labelled) -> bool:
        """Whether one slide passes."""
        return (
            all(_among(slide.value(column), values) for column, values in self.wanted)
            and not self.excludes(slide)
            and self.in_slide in (None, slide.slide_id)
            and (self.among is None or slide.slide_id in self.among)
        )


NOT_FOUND = "This very tissue was not found"
EVERY_SLIDE = SlideFilter()


def _texts(given: Any) -> tuple[str, ...]:
    """One value or many, as text. A data frame gives grades and patients as numbers."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple("" if one is None else str(one) for one in (given if many else [given]))


def _among(found: str | None, wanted: tuple[str, ...]) -> bool:
    return folded(found) in map(folded, wanted)


@dataclass(frozen=True)
class RegionOptions:
    """See `Archive.search`."""

    k: int = 10
    mpp: float | None = None
    only: SlideFilter = EVERY_SLIDE
    embedding_set: str | None = None
    like: tuple[SlideRegion, ...] = ()
    unlike: tuple[SlideRegion, ...] = ()
    by: str | None = None
    per_patient: int | None = None

    @property
    def steered(self) -> bool:
        """Whether anything but the query's looks bears on the list."""
        return bool(self.like or self.unlike or self.by or self.per_patient)

    def filtered(self, **filters: Any) -> "RegionOptions":
        """These options with `k`, `per_patient` and the filters, as `Archive.search` takes them."""
        counts = {name: filters.pop(name) for name in ("k", "per_patient") if name in filters}
        if "where" in filters:
            wanted = (filters["where"] or {}).items()
            filters["where"] = tuple((column, _texts(one)) for column, one in wanted)
        if not isinstance(left_out := filters.get("exclude_patient"), str | None):
            filters["exclude_patient"] = _texts(left_out)
        return replace(self, **counts, only=replace(self.only, **filters))

    def with_mark(self, place: SlideRegion, liked: bool | None) -> "RegionOptions":
        """These options with a tick, a cross or, for None, no mark on that place."""
        like, unlike = (
            (*(one for one in marks if one.id != place.id), *[place] * (liked is wanted))
            for marks, wanted in ((self.like, True), (self.unlike, False))
        )
        return replace(self, like=like, unlike=unlike)


@dataclass(frozen=True)
class StainMatch:
    """A spot on another section. `score` is how well the structure agrees, up to 1."""

    slide_id: str
    likeliest: Region | None
    score: float
    trusted: bool

    @property
    def region(self) -> Region | None:
        """The spot, or None if no place is clearly better than the rest."""
        return self.likeliest if self.trusted else None
