"""Every region method that can be compared, behind one signature."""

from collections.abc import Callable, Sequence
from functools import partial

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.evaluation.region_baselines import StoredRegions, adjacent
from engine.evaluation.sift_baseline import SiftBaseline
from engine.progress import OnProgress
from engine.records.experiments import REGION_METHODS_COMPARED
from engine.records.regions import Hit, RegionOptions, SlideFilter
from engine.records.sets import REGION_METHODS
from engine.regions.search import search_regions
from engine.regions.similar import Question
from engine.sets.opened import OpenSets

RegionMethod = Callable[[Pixels, float | None, int, SlideFilter], Sequence[Hit]]
"""Answers an image, whose µm/px may be stated, with so many hits on the slides that pass."""


def region_method(open_sets: OpenSets, name: str, on_progress: OnProgress) -> RegionMethod:
    """Make a method, or a set of that name, ready. Baselines may have to read every slide."""
    if name in REGION_METHODS or name in open_sets.similar().snapshot.sets:
        sets = open_sets.for_search(name)
        return lambda image, mpp, k, only: (
            search_regions(sets, image, Question(RegionOptions(k, mpp, only))).hits
        )
    if name == "sift":
        return SiftBaseline(open_sets.similar(), on_progress)
    if name == "adjacent":
        return partial(adjacent, open_sets.similar())
    if name in ("sample", "slide"):
        return StoredRegions(open_sets.similar(), on_progress, sampled=name == "sample")
    raise SlideScoutError(
        f"There is no region method {name!r}. Choose from {', '.join(REGION_METHODS_COMPARED)}."
    )
