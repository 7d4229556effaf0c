"""The same spot on a neighbouring section in another stain."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.geometry import Region, nearest_region, placement, transform_points
from engine.pictures import open_indexed
from engine.records.regions import StainMatch
from engine.records.slides import SlideRecord
from engine.regions.structure import FINE_SIDE, Density, Placing, density, refine, search_section
from engine.slides.query import Query
from engine.slides.slide import Slide
from engine.store.folder import Store

_OVERVIEW_SIDE = 1024
_VIEW_SIDE = 2 * FINE_SIDE
_SMALLEST_SHARE = 0.07
"""A view under this share of a slide's longer side shows too little structure to seek."""
_SHARES = 0.12 * 2 ** (np.arange(13) / 4)
_CONTEXT_SHARES = (0.3, 0.7, 0.16)
"""A needle core is told apart only by its whole shape, and a loose fragment only by its own."""
_KNOWN_ZOOMS = (0.9, 1.0, 1.11)
_UNKNOWN_ZOOMS = tuple(2 ** (np.arange(-4, 5) / 4))
_LEAST_AGREEMENT, _STRONG_AGREEMENT = 0.15, 0.4
_LEAST_MARGIN, _CLEAR_MARGIN = 1.25, 1.5


def match_image(store: Store, query: Query, target: SlideRecord) -> StainMatch:
    """Seek a query image's structure on a slide."""
    side, longest = query.side, max(target.width, target.height)
    zooms = (_SHARES * longest / side).tolist()
    if query.mpp and target.mpp:
        zooms = [zoom * query.mpp / target.mpp for zoom in _KNOWN_ZOOMS]
    with open_indexed(store, target) as slide:
        placings = _seek(density(query.pixels, query.usable), slide, _overview(slide), zooms)
    return _judged(target, placings, _LEAST_MARGIN)


def match_region(
    store: Store, source: SlideRecord, region: Region, target: SlideRecord
) -> StainMatch:
    """Carry a region to another section: place its surroundings first, then close in on it."""
    known = bool(source.mpp and target.mpp)
    zoom = source.mpp / target.mpp if source.mpp and target.mpp else 1.0
    side = math.sqrt(region.width * region.height)
    longest = min(max(source.width, source.height), max(target.width, target.height) / zoom)
    with open_indexed(store, source) as first, open_indexed(store, target) as second:
        overview = _overview(second)
        zooms = [zoom * factor for factor in (_KNOWN_ZOOMS if known else _UNKNOWN_ZOOMS)]
        attempts = []
        for context_side in dict.fromkeys(max(side, share * longest) for share in _CONTEXT_SHARES):
            context = Region(region.x, region.y, context_side, context_side)
            scaled = [each * context_side / _VIEW_SIDE for each in zooms]
            attempts.append((context, _seek(_view(first, context), second, overview, scaled)))
            if _margin(attempts[-1][1]) >= _CLEAR_MARGIN:
                break
        context, placings = max(attempts, key=lambda attempt: _margin(attempt[1]))
        # The best of several tries leads narrowly by chance on one unrelated slide in twenty.
        match = _judged(target, placings, _CLEAR_MARGIN)
        if match.likeliest is None:
            return match
        return replace(match, likeliest=_close_in(first, second, context, match.likeliest, region))


def _overview(slide: Slide) -> Density:
    return density(slide.thumbnail(min(_OVERVIEW_SIDE, max(slide.width, slide.height))))


def _view(slide: Slide, square: Region, side: int = _VIEW_SIDE) -> Density:
    pixels = slide.read_region(square, (side, side))
    centres = np.indices((side, side))[::-1].reshape(2, -1).T + 0.5
    x, y = transform_points(placement(square, (side, side)), centres).T.reshape(2, side, side)
    # Where the scan ends, the tissue may not: that edge is no structure.
    scanned = (x > 0) & (y > 0) & (x < slide.width) & (y < slide.height)
    return density(pixels, scanned if scanned.any() else None)


def _seek(view: Density, slide: Slide, overview: Density, zooms: Sequence[float]) -> list[Placing]:
    """Placings in level-0 pixels; a zoom is level-0 pixels to one of the view's."""
    downsample = slide.width / overview.size[0]
    side = math.sqrt(math.prod(view.size)) / max(slide.width, slide.height)
    feasible = [zoom / downsample for zoom in zooms if _SMALLEST_SHARE <= zoom * side <= 2]
    to_slide = np.diag([downsample, slide.height / overview.size[1], 1.0])
    return [
        Placing(nearest_region(to_slide @ placement(p.region, view.size), view.size), p.agreement)
        for p in search_section(view, overview, feasible)
    ]


def _margin(placings: Sequence[Placing]) -> float:
    """How many times better the best place is than any other."""
    if not placings:
        return 0.0
    rival = placings[1].agreement if len(placings) > 1 else _LEAST_AGREEMENT
    return placings[0].agreement / max(rival, 1e-3)


def _judged(target: SlideRecord, placings: Sequence[Placing], margin_if_faint: float) -> StainMatch:
    if not placings:
        return StainMatch(target.slide_id, None, 0.0, False)
    best = placings[0]
    needed = _LEAST_MARGIN if best.agreement >= _STRONG_AGREEMENT else margin_if_faint
    trusted = best.agreement >= _LEAST_AGREEMENT and _margin(placings) >= needed
    return StainMatch(target.slide_id, best.region, float(best.agreement), trusted)


def _close_in(
    first: Slide, second: Slide, context: Region, found: Region, region: Region
) -> Region:
    """Sections stretch unevenly, so the fit is made again on ever smaller surroundings."""
    unit = (1, 1)
    carry = placement(found, unit) @ np.linalg.inv(placement(context, unit))
    side = context.width / 2
    while side >= max(0.7 * math.sqrt(region.width * region.height), FINE_SIDE):
        context = replace(context, width=side, height=side)
        expected = nearest_region(carry @ placement(context, unit), unit)
        around = Region(expected.x, expected.y, 2 * expected.width, 2 * expected.width)
        to_second = placement(around, (2 * _VIEW_SIDE, 2 * _VIEW_SIDE))
        start = nearest_region(np.linalg.inv(to_second) @ placement(expected, unit), unit)
        closer = refine(_view(first, context), _view(second, around, 2 * _VIEW_SIDE), start)
        if closer.agreement < _LEAST_AGREEMENT:
            break
        carry = to_second @ placement(closer.region, unit) @ np.linalg.inv(placement(context, unit))
        side /= 2
    size = (region.width, region.height)
    return nearest_region(carry @ placement(region, size), size)
