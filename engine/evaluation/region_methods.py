"""Every region method that can be compared, behind one signature."""

from collections.abc import Callable, Sequence
from functools import partial

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.evaluation.region_baselines import StoredRegions, adjacent
from engine.evaluation.sift_baseline import SiftBaseline
from engine.progress import OnProgress
from engine.records import REGION_METHODS
from engine.regions.library import Libraries
from engine.regions.results import Hit
from engine.regions.search import search_regions

REGION_METHODS_COMPARED = ("dense", "urica", "sift", "adjacent", "sample", "slide")

RegionMethod = Callable[[Pixels, float | None, int], Sequence[Hit]]
"""Takes an image, its µm/px if stated, and k."""


def region_method(libraries: Libraries, name: str, on_progress: OnProgress) -> RegionMethod:
    """Make a method ready to answer. Baselines that keep their own features read every slide."""
    if name in REGION_METHODS:
        library = libraries.get(name)
        return lambda image, mpp, k: search_regions(library, image, k=k, mpp=mpp).hits
    if name == "sift":
        return SiftBaseline(libraries.get(), on_progress)
    if name == "adjacent":
        return partial(adjacent, libraries.get())
    if name in ("sample", "slide"):
        return StoredRegions(libraries.get(), on_progress, sampled=name == "sample")
    raise SlideScoutError(
        f"There is no region method {name!r}. Choose from {', '.join(REGION_METHODS_COMPARED)}."
    )
