"""The `dense` method's search: the same tissue first, then similar tissue."""

import itertools
import math
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.records.slides import SlideRecord
from engine.sets.scales import working_mpp
from engine.sets.opened import RegionLibrary
from engine.regions.locating import Locator
from engine.regions.panels import Panel, find_panels
from engine.slides.query import Query
from engine.records.regions import Hit, MethodResult, hit_of_part
from engine.regions.distinct import repeats_any
from engine.regions.similar import best_view, similar_regions
from engine.regions.stains import match_image, match_region
from engine.regions.views import QueryView, embed_view, shrink_for_scale, shrinks_for_unknown_scale

_SURE_SIDE = 128
_CROWDED_SLIDES, _SLIDES_LOOKED_AT_AGAIN = 32, 3


def search_dense(
    library: RegionLibrary, query: Query, allowed: Array, k: int, *, in_one_slide: bool
) -> MethodResult:
    """Up to `k` hits among the `allowed` slides.

    A slide that the user has named may be a neighbouring section, and is searched as one too.
    """
    with ExitStack() as open_slides:
        locator = Locator(library, query, open_slides)
        locator.look_among(allowed)
        if panels := find_panels(locator, allowed):
            return _search_figure(library, locator, panels, allowed, k, in_one_slide)
        similar = _similar(library, query, locator.places, allowed, k)
        if not locator.confirmed and similar and len(library.slides) >= _CROWDED_SLIDES:
            # Within the slides that anchors favour, faint keypoints have fewer rivals.
            locator.look(_first_slides(library, similar))
            if locator.confirmed:
                similar = _similar(library, query, locator.places, allowed, k)
            elif locator.pieces and (panels := find_panels(locator, allowed)):
                return _search_figure(library, locator, panels, allowed, k, in_one_slide)
    same = _admitted(library, locator.places, allowed)
    query_mpp = _query_mpp(library, query, locator.confirmed)
    notes = locator.notes + _advice(library, query, query_mpp, locator)
    if in_one_slide and not same and not locator.notes:
        record = library.slides[int(allowed.argmax())]
        section, note = _on_section(library, query, record, locator.confirmed)
        similar = section + [hit for hit in similar if not repeats_any(hit, section)]
        notes = [note]
    return MethodResult(tuple((same + similar)[:k]), tuple(notes), query_mpp)


def choose_view(
    library: RegionLibrary, query: Query, query_mpp: float | None, allowed: Array
) -> QueryView:
    """The query's anchors at its known scale, or else at the scale that fits the archive best."""
    if query_mpp is None or library.mostly_unscaled:
        shrinks = shrinks_for_unknown_scale(query)
    else:
        shrinks = [shrink_for_scale(query, query_mpp, library.finest_common_mpp)]
    return best_view(library, [embed_view(library, query, shrink) for shrink in shrinks], allowed)


def _search_figure(
    library: RegionLibrary,
    locator: Locator,
    panels: Sequence[Panel],
    allowed: Array,
    k: int,
    in_one_slide: bool,
) -> MethodResult:
    """Each panel's own tissue, then tissue like each panel's in turn."""

    def in_figure(panel: Panel, hits: Sequence[Hit]) -> list[Hit]:
        return [hit_of_part(hit, panel.box, locator.query) for hit in hits]

    found = [in_figure(panel, _admitted(library, panel.hits, allowed)) for panel in panels]
    hits = sorted(_in_turn(found), key=lambda hit: hit.unchecked)
    notes = list(locator.notes)
    if missing := sum(not panel.hits for panel in panels):
        notes.append(f"The tissue in {missing} of the picture's {len(panels)} parts was not found.")

    similar: list[list[Hit]] = []
    wanted, sections = max(0, k - len(hits)), in_one_slide and not hits
    # A panel that was not found has no other answer, so it comes first.
    for panel in sorted(panels, key=lambda panel: bool(panel.hits))[:wanted]:
        each = math.ceil(wanted / len(panels)) + len(hits) + len(panels)
        like = _similar(library, panel.query, panel.hits, allowed, each)
        if sections and not locator.notes:
            record = library.slides[int(allowed.argmax())]
            section, note = _on_section(library, panel.query, record, _whole(panel.hits))
            like = section + like
            if not similar:  # The note speaks of the first hit.
                notes.append(note)
        similar.append(in_figure(panel, like))
    for hit in _in_turn(similar):
        if not repeats_any(hit, hits):
            hits.append(hit)

    scales = [_query_mpp(library, panel.query, _whole(panel.hits)) for panel in panels]
    known = [scale for scale in scales if scale]
    shared = len(known) == len(panels) and max(known) < 1.05 * min(known)
    return MethodResult(tuple(hits[:k]), tuple(notes), known[0] if shared else None)


def _in_turn(rankings: Sequence[Sequence[Hit]]) -> list[Hit]:
    return [hit for rank in itertools.zip_longest(*rankings) for hit in rank if hit]


def _whole(places: Sequence[Hit]) -> list[Hit]:
    return [hit for hit in places if hit.same_tissue and hit.part is None]


def _similar(
    library: RegionLibrary, query: Query, places: Sequence[Hit], allowed: Array, k: int
) -> list[Hit]:
    taken, confirmed = _admitted(library, places, allowed), _whole(places)
    if len(taken) >= k:
        return []
    query_mpp = _query_mpp(library, query, confirmed)
    if library.mostly_unscaled and confirmed:
        # Whatever the slide's true scale, the hit tells which of its levels fits.
        hit = confirmed[0]
        mpp = working_mpp(library.snapshot.slides[hit.slide_id]) * hit.region.width / query.size[0]
        view = embed_view(library, query, shrink_for_scale(query, mpp, library.finest_common_mpp))
    else:
        view = choose_view(library, query, query_mpp, allowed)
    return similar_regions(library, query, view, query_mpp, allowed, taken, k - len(taken))


def _on_section(
    library: RegionLibrary, query: Query, record: SlideRecord, confirmed: Sequence[Hit]
) -> tuple[list[Hit], str]:
    """The place of like structure on a slide that lacks the query's own tissue, and a note."""
    try:
        if confirmed:
            source = library.snapshot.slides[confirmed[0].slide_id]
            match = match_region(library.store, source, confirmed[0].region, record)
        else:
            match = match_image(library.store, query, record)
    except SlideScoutError as error:
        return [], str(error)
    absent = f"This very tissue was not found on {record.slide_id}"
    if match.likeliest is None:
        return [], f"{absent}, nor was its structure. The hits only look similar."
    hits = [Hit(record.slide_id, match.likeliest, match.score)]
    if match.region is None:
        return hits, f"{absent}. The first hit is closest in structure, but not trustworthy."
    return hits, f"{absent}. The first hit has its structure, as a neighbouring section would."


def _query_mpp(library: RegionLibrary, query: Query, confirmed: Sequence[Hit]) -> float | None:
    for hit in confirmed:
        if slide_mpp := library.snapshot.slides[hit.slide_id].mpp:
            return slide_mpp * hit.region.width / query.size[0]
    return query.mpp


def _admitted(library: RegionLibrary, hits: Sequence[Hit], allowed: Array) -> list[Hit]:
    return [hit for hit in hits if allowed[library.positions[hit.slide_id]]]


def _first_slides(library: RegionLibrary, hits: Sequence[Hit]) -> Array:
    positions = list(dict.fromkeys(library.positions[hit.slide_id] for hit in hits))
    return np.isin(np.arange(len(library.slides)), positions[:_SLIDES_LOOKED_AT_AGAIN])


def _advice(
    library: RegionLibrary, query: Query, measured_mpp: float | None, locator: Locator
) -> list[str]:
    """What to say if the query's own tissue was not found, or not at the scale that was stated."""
    if locator.confirmed or locator.unchecked:
        if query.mpp and measured_mpp and not 0.8 < measured_mpp / query.mpp < 1.25:
            stated, measured = query.mpp / query.shrink, measured_mpp / query.shrink
            return [f"The query is at {measured:.3g} µm/px, not the {stated:.3g} that was stated."]
        return []
    remedy = "zoom out, or index at a finer scale (--finest-mpp)"
    finest = library.finest_common_mpp
    side = math.sqrt(query.tissue.sum()) * min(1, (query.mpp or finest) / finest)
    if side < _SURE_SIDE:
        return [f"The query covers too little tissue to be sure of its place: {remedy}."]
    if query.mpp is None:
        return [f"This very tissue was not found. If it is a high-power view, {remedy}."]
    return ["This very tissue was not found."]
