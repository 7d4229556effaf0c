"""Do these patches lie on that slide's tissue?"""

import cv2
import numpy as np

from engine.arrays import Array
from engine.exchange.features import Layout, lie_within
from engine.records.slides import SlideRecord
from engine.sets.placing import box_edges, covered
from engine.sets.scales import working_mpp

_MASK_SIDE = 1024
_SAME_SIZE = 0.02
_LEAST_ON_TISSUE = 0.75
_WHOLE_GRID = 0.8
_FACTORS = (2, 4, 8, 16, 32, 1 / 2, 1 / 4)
_GOOD_OVERLAP = 0.7


def misfit(layout: Layout, slide: SlideRecord, mask: Array) -> str | None:
    """Why they are not the patches of the slide that has this tissue `mask`, if they are not.

    Tools differ on what is tissue, so a patch need only touch it, and some may not.
    """
    boxes, extent, mpp = (
        layout.in_pixels(working_mpp(slide)),
        (slide.width, slide.height),
        slide.mpp,
    )
    if boxes is None:
        return None
    if layout.extent and not np.allclose(layout.extent, extent, rtol=_SAME_SIZE):
        sizes = "{:,.0f} × {:,.0f} px, and it is {:,} × {:,}".format(*layout.extent, *extent)
        return f"they were cut from a slide of {sizes}"
    shrink = max(1, max(mask.shape) / _MASK_SIDE)
    size = max(1, round(mask.shape[1] / shrink)), max(1, round(mask.shape[0] / shrink))
    tissue = cv2.resize(mask.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 0
    sums = cv2.integral(tissue.astype(np.uint8))

    def on_tissue(boxes: Array) -> float:
        left, top, right, bottom = box_edges(boxes, extent, size).T
        inside = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
        return float(np.mean(inside > 0))

    def reached(boxes: Array) -> float:
        """The share of the tissue that lies under a patch."""
        return float((covered(boxes, extent, size) & tissue).sum() / max(1, tissue.sum()))

    def fits(boxes: Array) -> bool:
        return lie_within(boxes, *extent) and on_tissue(boxes) >= _LEAST_ON_TISSUE

    if not fits(boxes) or reached(boxes) < _GOOD_OVERLAP / 2:
        # Coordinates that are too small gather in a corner, which may happen to be tissue too.
        for factor in (*_FACTORS, *([1 / mpp] if mpp else [])):
            if fits(boxes * factor) and reached(boxes * factor) >= _GOOD_OVERLAP:
                return (
                    f"they would fit it at {factor:.3g} times their coordinates, which must be of "
                    "another level, unit or scale"
                )
    if not lie_within(boxes, *extent):
        return f"they reach beyond its {extent[0]:,} × {extent[1]:,} px"
    # Some tools keep every patch of the glass too.
    if fits(boxes) or covered(boxes, extent, size).mean() >= _WHOLE_GRID:
        return None
    return f"only {on_tissue(boxes):.0%} of them touch its tissue"
