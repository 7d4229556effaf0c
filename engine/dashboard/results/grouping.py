"""Telling a region search's hits apart in plain words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from engine.archive import Archive
from engine.figures import captions
from engine.records.regions import Hit, RegionOptions, SlideRegion
from engine.records.searches import RegionSearch
from engine.records.slides import SlideInfo


@dataclass(frozen=True)
class RankedHit:
    """A hit with its slide. `magnification` is that at which its tissue fills the query."""

    rank: int
    hit: Hit
    slide: SlideInfo
    magnification: str | None

    @property
    def measures(self) -> str:
        """The score, the magnification and the angle."""
        score = f"{'weak,' if self.hit.weak else 'score'} {self.hit.score:.2f}"
        if self.hit.unchecked:
            score = "unchecked"
        return captions.joined(score, self.magnification, captions.turn(self.hit.region))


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
        slide = archive.slide(hit.slide_id)
        width = hit.part[2] if hit.part else search.size[0]
        mpp = slide.mpp and width and slide.mpp * hit.region.width / width
        ranked.append(RankedHit(rank, hit, slide, captions.magnification(mpp) if mpp else None))
    same = [one for one in ranked if one.hit.same_tissue]
    likely = [one for one in ranked if one.hit.unchecked]
    similar = [one for one in ranked if not one.hit.placed]

    origins = [one.slide for one in same + likely]
    if search.source:
        origins.append(archive.slide(search.source.slide_id))
    others = [one for one in similar if not one.hit.own_patient]
    own = [one for one in similar if one.hit.own_patient]
    if search.concept:
        titles = "Its best regions", ""
    elif not origins:
        titles = "Similar tissue", ""
    elif all(slide.patient for slide in [*origins, *(one.slide for one in others)]):
        titles = "Similar tissue in other patients", "Similar tissue from the same patient"
    else:
        titles = "Similar tissue on other slides", "Similar tissue from the same case"
    return Answer(ranked, same, likely, Group(titles[0], others), Group(titles[1], own))


def by_patient(hits: Iterable[RankedHit]) -> list[list[RankedHit]]:
    """Each patient's hits, with the patients in the order of their best."""
    patients: dict[str, list[RankedHit]] = {}
    for one in hits:
        patients.setdefault(one.slide.patient_key, []).append(one)
    return list(patients.values())


def in_full_rows(groups: Iterable[list[RankedHit]], columns: int) -> Iterator[list[RankedHit]]:
    """The groups, cut where a row ends, so that no group leaves a gap before it."""
    room = columns
    for rest in groups:
        while rest:
            taken, rest = rest[:room], rest[room:]
            yield taken
            room = room - len(taken) or columns


def marks_of(options: RegionOptions) -> list[tuple[SlideRegion, bool]]:
    """Each example, and whether it has a tick."""
    return [*((one, True) for one in options.like), *((one, False) for one in options.unlike)]
