"""Region methods as an experiment asks them: over every slide, and among other patients only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.arrays import Pixels
from engine.evaluation.metrics import HITS
from engine.evaluation.region_methods import RegionMethod, region_method
from engine.limits import MAX_HITS
from engine.progress import OnProgress
from engine.records import REGION_METHODS, SlideRecord
from engine.regions.library import Libraries, RegionLibrary
from engine.regions.results import Hit, SlideFilter
from engine.regions.search import search_regions
from engine.store.catalog import Snapshot

_RANK_EVERY_SLIDE = ("sample", "slide")


@dataclass(frozen=True)
class Contender:
    """`among_others` leaves out a slide's patient. Baselines that only locate tissue lack it."""

    search: RegionMethod
    among_others: Callable[[Pixels, float | None, SlideRecord], Sequence[Hit]] | None


def names_a_set(snapshot: Snapshot, name: str) -> bool:
    """Whether a method's name stands for an indexed set and not for a baseline."""
    return name in REGION_METHODS or name in snapshot.sets


def contender(libraries: Libraries, name: str, on_progress: OnProgress) -> Contender:
    """Make ready a region set, given by its name or method, or a baseline."""
    snapshot = libraries.get().snapshot
    if names_a_set(snapshot, name):
        return set_contender(libraries.get(name))
    method = region_method(libraries, name, on_progress)

    def among_others(image: Pixels, mpp: float | None, own: SlideRecord) -> Sequence[Hit]:
        hits = method(image, mpp, MAX_HITS)
        return [h for h in hits if snapshot.slide(h.slide_id).patient_key != own.patient_key][:HITS]

    return Contender(method, among_others if name in _RANK_EVERY_SLIDE else None)


def set_contender(library: RegionLibrary) -> Contender:
    """The product's own search of one set."""
    return Contender(
        lambda image, mpp, k: search_regions(library, image, k=k, mpp=mpp).hits,
        lambda image, mpp, own: (
            search_regions(library, image, k=HITS, mpp=mpp, only=other_patients(own)).hits
        ),
    )


def other_patients(slide: SlideRecord) -> SlideFilter:
    """The filter that leaves out that slide's patient."""
    return SlideFilter(exclude_patient=slide.patient or slide.slide_id)
