"""A search with two sets: the same tissue first, then similar tissue."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from engine.errors import SlideScoutError
from engine.notes import Note, Remedy
from engine.records.regions import NOT_FOUND, Found, Hit
from engine.records.slides import SlideRecord
from engine.regions.closer import look_closer
from engine.regions.distinct import repeats_any
from engine.regions.filters import admitted
from engine.regions.hits import hit_of_part
from engine.regions.locating import Locator
from engine.regions.panels import Panel, find_panels
from engine.regions.scaling import embed_as_placed, measured_scale, whole_places
from engine.regions.similar import Question, SimilarSearch
from engine.regions.stains import match_image, match_region
from engine.sets.opened import OpenSet, RegionSets
from engine.sets.roles import NO_KEYPOINTS
from engine.sets.scales import working_mpp
from engine.slides.query import Query
from engine.wording import some_of

_SURE_SIDE, _NO_TISSUE_SCORE = 128, 0.3
_LOW_POWER_MICRONS = 400
_CROWDED_SLIDES, _SLIDES_LOOKED_AT_AGAIN = 32, 3


def find(sets: RegionSets, query: Query, question: Question) -> Found:
    """Up to `k` hits among the slides that pass.

    A slide that the user has named may be a neighbouring section, and is searched as one too.
    """
    searched, only, k = sets.similar, question.options.only, question.options.k
    with ExitStack() as open_slides:
        locator = Locator(sets.locate, query, only, open_slides)
        locator.look_among_allowed()
        if panels := find_panels(locator):
            return _search_figure(searched, locator, panels, question)
        if not locator.places:
            look_closer(locator, searched)
        similar = _similar(searched, query, locator.places, question, k)
        if not locator.confirmed and similar and len(searched.slides) >= _CROWDED_SLIDES:
            # Within the slides that anchors favour, faint keypoints have fewer rivals.
            locator.look_in([*dict.fromkeys(h.slide_id for h in similar)][:_SLIDES_LOOKED_AT_AGAIN])
            if locator.confirmed:
                similar = _similar(searched, query, locator.places, question, k)
            elif locator.pieces and (panels := find_panels(locator)):
                return _search_figure(searched, locator, panels, question)
    same = admitted(searched, locator.places, only)
    query_mpp = measured_scale(searched, query, locator.confirmed)
    advice: list[str] = []
    if only.in_slide and not same and not locator.notes:
        record = searched.snapshot.slide(only.in_slide)
        section, note = _on_section(searched, query, record, locator.confirmed)
        similar = section + [hit for hit in similar if not repeats_any(hit, section)]
        advice = [note]
    elif sets.locate is None:
        advice = [Note(NO_KEYPOINTS, Remedy.INDEX_AGAIN)]
    elif not locator.places and (lacking := searched.positions.keys() - sets.locate.positions):
        cause = f"{NOT_FOUND}, but keypoints lack {some_of(sorted(lacking))}."
        advice = [Note(cause, Remedy.INDEX_AGAIN)]
    # Advice on zooming would mislead about a picture that is like nothing here.
    elif (
        locator.places
        or query.mpp
        or max((hit.score for hit in similar), default=1) > _NO_TISSUE_SCORE
    ):
        advice = _advice(searched, query, query_mpp, locator, similar)
    notes = (*locator.notes, *advice)
    return Found(tuple((same + similar)[:k]), notes, query_mpp)


def _search_figure(
    searched: OpenSet, locator: Locator, panels: Sequence[Panel], question: Question
) -> Found:
    """Each panel's own tissue, then tissue like each panel's in turn."""

    def in_figure(panel: Panel, hits: Sequence[Hit]) -> list[Hit]:
        return [hit_of_part(hit, panel.box, locator.query) for hit in hits]

    only, k = question.options.only, question.options.k
    found = [in_figure(panel, admitted(searched, panel.hits, only)) for panel in panels]
    hits = sorted(_in_turn(found), key=lambda hit: hit.unchecked)
    notes = list(locator.notes)
    if missing := sum(not panel.hits for panel in panels):
        notes.append(f"The tissue in {missing} of the picture's {len(panels)} parts was not found.")

    similar: list[list[Hit]] = []
    wanted, sections = max(0, k - len(hits)), not hits
    # A panel that was not found has no other answer, so it comes first.
    for panel in sorted(panels, key=lambda panel: bool(panel.hits))[:wanted]:
        each = math.ceil(wanted / len(panels)) + len(hits) + len(panels)
        like = _similar(searched, panel.query, panel.hits, question, each)
        if only.in_slide and sections and not locator.notes:
            record = searched.snapshot.slide(only.in_slide)
            section, note = _on_section(searched, panel.query, record, whole_places(panel.hits))
            like = section + like
            if not similar:  # The note speaks of the first hit.
                notes.append(note)
        similar.append(in_figure(panel, like))
    # Lazily, so that a panel whose best hit is taken offers its next, and keeps its turn.
    fresh = [(one for one in like if not repeats_any(one, hits)) for like in similar]
    for hit in _in_turn(fresh):
        hits.append(hit)

    scales = [measured_scale(searched, panel.query, whole_places(panel.hits)) for panel in panels]
    known = [scale for scale in scales if scale]
    shared = len(known) == len(panels) and max(known) < 1.05 * min(known)
    return Found(tuple(hits[:k]), tuple(notes), known[0] if shared else None)


def _in_turn(rankings: Iterable[Iterable[Hit]]) -> Iterator[Hit]:
    turns = deque(map(iter, rankings))
    while turns:
        if hit := next(ranking := turns.popleft(), None):
            yield hit
            turns.append(ranking)


def _similar(
    searched: OpenSet, query: Query, places: Sequence[Hit], question: Question, k: int
) -> list[Hit]:
    only = question.options.only
    wanted = k - len(admitted(searched, places, only))
    if wanted <= 0:
        return []
    embedded, mpp = embed_as_placed(searched, query, places, searched.passing(only))
    return SimilarSearch(searched, query, embedded, mpp, places, question).best(wanted)


def _on_section(
    searched: OpenSet, query: Query, record: SlideRecord, confirmed: Sequence[Hit]
) -> tuple[list[Hit], str]:
    """The place of like structure on a slide that lacks the query's own tissue, and a note."""
    try:
        if confirmed:
            source = searched.snapshot.slides[confirmed[0].slide_id]
            match = match_region(searched.store, source, confirmed[0].region, record)
        else:
            match = match_image(searched.store, query, record)
    except SlideScoutError as error:
        return [], str(error)
    absent = f"{NOT_FOUND} on {record.slide_id}"
    if match.likeliest is None:
        return [], f"{absent}, nor was its structure. The hits only look similar."
    hits = [Hit(record.slide_id, match.likeliest, match.score)]
    if match.region is None:
        return hits, f"{absent}. The first hit is closest in structure, but not trustworthy."
    return hits, f"{absent}. The first hit has its structure, as a neighbouring section would."


def _advice(
    searched: OpenSet,
    query: Query,
    measured_mpp: float | None,
    locator: Locator,
    similar: Sequence[Hit],
) -> list[str]:
    """What to say if the query's own tissue was not found, or not at the scale that was stated."""
    if locator.confirmed or locator.unchecked:
        if query.mpp and measured_mpp and not 0.8 < measured_mpp / query.mpp < 1.25:
            stated, measured = query.mpp / query.shrink, measured_mpp / query.shrink
            return [f"The query is at {measured:.3g} µm/px, not the {stated:.3g} that was stated."]
        return []
    finest = searched.finest_common_mpp
    side = math.sqrt(query.tissue.sum()) * min(1, (query.mpp or finest) / finest)
    if side < _SURE_SIDE:
        return [
            Note("The query covers too little tissue to be sure of its place.", Remedy.INDEX_FINER)
        ]
    if query.mpp is None and not (similar and _shows_low_power(searched, similar[0])):
        return [Note(f"{NOT_FOUND}, perhaps as it is a high-power view.", Remedy.INDEX_FINER)]
    return [f"{NOT_FOUND}."]


def _shows_low_power(searched: OpenSet, hit: Hit) -> bool:
    """A good match of that size tells that the query is no close-up."""
    mpp = working_mpp(searched.snapshot.slides[hit.slide_id])
    return not hit.weak and min(hit.region.width, hit.region.height) * mpp > _LOW_POWER_MICRONS
