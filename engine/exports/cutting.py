"""A hit's pixels at a chosen size and scale."""

from dataclasses import replace

import numpy as np

from engine.errors import SlideScoutError
from engine.figures.drawing import fitted
from engine.geometry import Region, shared_area, whole_region
from engine.limits import check_mpp, check_range
from engine.records.lists import TILE_SIDES
from engine.records.slides import SlideRecord

_USUAL_SIDE = 1024
_MOST_OVERHANG = 100


def check_cut(size: int | None, mpp: float | None) -> None:
    """Refuse a size or a scale at which nothing can be cut."""
    if size is not None:
        check_range("side of a tile", size, *TILE_SIDES)
    check_mpp(mpp, "The scale of a tile", picture=True)


def check_on_slide(slide: SlideRecord, region: Region) -> None:
    """Refuse a region that shows nothing of its slide."""
    if not slide.has_pixels:
        raise SlideScoutError(
            f"{slide.slide_id} was imported as features and has no pixels. Index its slide file."
        )
    if max(region.width, region.height) > _MOST_OVERHANG * max(slide.width, slide.height) or not (
        shared_area(region, whole_region(slide.width, slide.height))
    ):
        raise SlideScoutError(
            f"That region lies outside {slide.slide_id}, which is {slide.width:,} × "
            f"{slide.height:,} px. Give its centre and size in those pixels."
        )


def plan_cut(
    slide: SlideRecord, region: Region, size: int | None, mpp: float | None
) -> tuple[Region, tuple[int, int]]:
    """What to read for a hit, and into how many pixels. Nothing is ever stretched."""
    sides = region.width, region.height
    if mpp is None:
        if size is None:
            return region, fitted(*sides, min(round(max(sides)), _USUAL_SIDE))
        return replace(region, width=min(sides), height=min(sides)), (size, size)
    if slide.mpp is None:
        raise SlideScoutError(
            f"{slide.slide_id} states no scale, so it cannot be cut at {mpp:g} µm/px. "
            "Give the slide its scale, or ask for none."
        )
    step = mpp / slide.mpp
    if size is not None:
        square = replace(region, width=size * step, height=size * step)
        return _moved_onto(slide, square), (size, size)
    width, height = (max(1, round(side / step)) for side in sides)
    if max(width, height) > TILE_SIDES[1]:
        raise SlideScoutError(
            f"A hit on {slide.slide_id} is {width:,} × {height:,} px at {mpp:g} µm/px, and the "
            f"limit is {TILE_SIDES[1]:,} a side. Give a size, or a coarser scale."
        )
    return replace(region, width=width * step, height=height * step), (width, height)


def _moved_onto(slide: SlideRecord, region: Region) -> Region:
    """A model would learn from a white margin, so a tile is moved off the slide's edge."""
    reach = np.ptp(region.corners, axis=0) / 2
    size = np.array([slide.width, slide.height])
    inside = np.clip((region.x, region.y), reach, size - reach)
    x, y = np.where(2 * reach < size, inside, size / 2).tolist()
    return replace(region, x=x, y=y)
