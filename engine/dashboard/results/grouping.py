"""Telling a region search's hits apart in plain words."""

from dataclasses import dataclass, replace

from engine.archive import Archive
from engine.dashboard import wording
from engine.records.slides import SlideRecord
from engine.records.regions import Hit
from engine.records.searches import RegionSearch

_WEAK_SHARE = 0.6
"""A small archive runs out of like tissue. Hits under this share of the best only fill the list."""


@dataclass(frozen=True)
class RankedHit:
    """A hit with its slide. `magnification` is that at which its tissue fills the query."""

    rank: int
    hit: Hit
    slide: SlideRecord
    magnification: str | None
    weak: bool = False

    @property
    def measures(self) -> str:
        """The score, the angle and the magnification."""
        score = f"{'weak,' if self.weak else 'score'} {self.hit.score:.2f}"
        if self.hit.unchecked:
            score = "unchecked"
        return wording.joined(score, wording.turn(self.hit.region), self.magnification)


@dataclass(frozen=True)
class Group:
    """Hits of one kind under a title."""

    title: str
    hits: list[RankedHit]


@dataclass(frozen=True)
class Answer:
    """A search's hits by rank, and by kind.

    `likely` are places of the query that could not be checked against their slide's pixels.
    `own` are similar ones from the query's patient.
    """

    ranked: list[RankedHit]
    same: list[RankedHit]
    likely: list[RankedHit]
    others: Group
    own: Group


def sort_hits(archive: Archive, search: RegionSearch) -> Answer:
    """Sort hits into the same tissue, other patients' and the query's own patient's."""
    ranked = []
    for rank, hit in enumerate(search.result.hits, 1):
        slide = archive.collection.slide(hit.slide_id)
        width = hit.part[2] if hit.part else search.size[0]
        mpp = slide.mpp and slide.mpp * hit.region.width / width
        ranked.append(RankedHit(rank, hit, slide, wording.magnification(mpp) if mpp else None))
    same = [one for one in ranked if one.hit.same_tissue]
    likely = [one for one in ranked if one.hit.unchecked]
    similar = [one for one in ranked if not (one.hit.same_tissue or one.hit.unchecked)]

    origins = [one.slide for one in same + likely]
    if search.source:
        origins.append(archive.collection.slide(search.source.slide_id))
    patients = {slide.patient_key for slide in origins}
    others = [one for one in similar if one.slide.patient_key not in patients]
    least = _WEAK_SHARE * max((one.hit.score for one in others), default=0)
    others = [replace(one, weak=one.hit.score < least) for one in others]
    marked = {one.rank: one for one in others}
    ranked = [marked.get(one.rank, one) for one in ranked]
    own = [one for one in similar if one.slide.patient_key in patients]
    if not origins:
        titles = "Similar tissue", ""
    elif all(slide.patient for slide in [*origins, *(one.slide for one in others)]):
        titles = "Similar tissue in other patients", "Similar tissue from the same patient"
    else:
        titles = "Similar tissue on other slides", "Similar tissue from the same case"
    return Answer(ranked, same, likely, Group(titles[0], others), Group(titles[1], own))
