"""Every region method that can be compared, behind one signature."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.evaluation.region_baselines import StoredRegions, adjacent
from engine.evaluation.sift_baseline import SiftBaseline
from engine.progress import OnProgress
from engine.records.experiments import REGION_METHODS_COMPARED
from engine.records.regions import EVERY_SLIDE, Hit, RegionOptions, SlideFilter
from engine.records.sets import REGION_METHODS
from engine.regions.search import search_regions
from engine.regions.similar import Question
from engine.sets.opened import OpenSets, RegionSets


class RegionMethod(Protocol):
    """Answers an image, whose µm/px may be stated, with `k` hits on the slides that pass."""

    def __call__(
        self, image: Pixels, mpp: float | None, k: int, only: SlideFilter = ...
    ) -> Sequence[Hit]: ...


def region_method(open_sets: OpenSets, name: str, on_progress: OnProgress) -> RegionMethod:
    """Make a method, or a set of that name, ready. Baselines may have to read every slide."""
    if name in REGION_METHODS or name in open_sets.similar().snapshot.sets:
        return partial(_search, open_sets.for_search(name))
    if name == "sift":
        return SiftBaseline(open_sets.similar(), on_progress)
    if name == "adjacent":
        return partial(adjacent, open_sets.similar())
    if name in ("sample", "slide"):
        return StoredRegions(open_sets.similar(), on_progress, sampled=name == "sample")
    raise SlideScoutError(
        f"There is no region method {name!r}. Choose from {', '.join(REGION_METHODS_COMPARED)}."
    )


def _search(
    sets: RegionSets,
    image: Pixels,
    mpp: float | None,
    k: int,
    only: SlideFilter = EVERY_SLIDE,
) -> Sequence[Hit]:
    return search_regions(sets, image, Question(RegionOptions(k, mpp, only))).hits
