"""Every region method that can be compared, behind one signature."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.evaluation.region_baselines import StoredRegions, adjacent
from engine.evaluation.sift_baseline import SiftBaseline
from engine.progress import OnProgress
from engine.records.slides import REGION_METHODS
from engine.regions.filters import EVERY_SLIDE, SlideFilter
from engine.regions.libraries import Libraries
from engine.sets.opened import RegionLibrary
from engine.records.regions import Hit
from engine.regions.search import search_regions

REGION_METHODS_COMPARED = ("dense", "urica", "sift", "adjacent", "sample", "slide")


class RegionMethod(Protocol):
    """Answers an image, whose µm/px may be stated, with `k` hits on the slides that pass."""

    def __call__(
        self, image: Pixels, mpp: float | None, k: int, only: SlideFilter = ...
    ) -> Sequence[Hit]: ...


def region_method(libraries: Libraries, name: str, on_progress: OnProgress) -> RegionMethod:
    """Make a method, or a set of that name, ready. Baselines may have to read every slide."""
    if name.split("-")[0] in REGION_METHODS:
        return partial(_search, libraries.get(name))
    if name == "sift":
        return SiftBaseline(libraries.get(), on_progress)
    if name == "adjacent":
        return partial(adjacent, libraries.get())
    if name in ("sample", "slide"):
        return StoredRegions(libraries.get(), on_progress, sampled=name == "sample")
    raise SlideScoutError(
        f"There is no region method {name!r}. Choose from {', '.join(REGION_METHODS_COMPARED)}."
    )


def _search(
    library: RegionLibrary,
    image: Pixels,
    mpp: float | None,
    k: int,
    only: SlideFilter = EVERY_SLIDE,
) -> Sequence[Hit]:
    return search_regions(library, image, k=k, mpp=mpp, only=only).hits
