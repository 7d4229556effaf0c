"""A region of an archived slide as a query, from its stored vectors: no pixels, and no encoder."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import numpy as np

from engine.encoders.digests import check_weights
from engine.errors import SlideScoutError
from engine.geometry import placement, transform_points
from engine.outlines import distances_to
from engine.pictures import Pictures
from engine.records.regions import Found, Hit, SlideRegion
from engine.regions.filters import admitted
from engine.regions.locating import Locator
from engine.regions.scaling import MOST_PIXELS, measured_scale, whole_places
from engine.regions.similar import Question, SimilarSearch
from engine.sets.kind import EmbeddedQuery, NoEncoderError
from engine.sets.opened import OpenSet, RegionSets
from engine.sets.roles import no_places
from engine.sets.scales import working_mpp
from engine.slides.query import Query, region_size

_MOST_POINTS = 100
_HALF_OCTAVE = 2**0.5


@dataclass(frozen=True)
class StoredQuery:
    """A `place` as if it were cut out at `size`, in pixels of `mpp` µm, and `embedded`."""

    place: SlideRegion
    size: tuple[int, int]
    mpp: float | None
    embedded: EmbeddedQuery
    shrink: float = 1.0

    def similar(
        self, searched: OpenSet, question: Question, own: Sequence[Hit], k: int
    ) -> list[Hit]:
        """The `k` best regions beside this one and the other places of its `own` tissue."""
        own = [Hit(self.place.slide_id, self.place.region, 1.0), *own]
        return SimilarSearch(searched, self, self.embedded, self.mpp, own, question).best(k)


def stored_notes(searched: OpenSet, slide_id: str) -> tuple[str, ...] | None:
    """None if a region of that slide is to be encoded. Else what to say of using stored vectors."""
    slide = searched.snapshot.slide(slide_id)
    if not (searched.kind.from_pixels and slide.has_pixels):
        return ()
    if slide_id not in searched.positions:
        return None
    cause = Pictures(searched.store).why_unreadable(slide_id)
    if cause is None:
        try:
            check_weights(searched.embedding_set)
            searched.kind.load(searched.embedding_set)
            return None
        except SlideScoutError as error:
            cause = str(error)
    return (f"The region was not encoded, and its stored vectors were used. {cause}",)


def stored_query(searched: OpenSet, place: SlideRegion) -> StoredQuery:
    """The vectors within a region, at the level at which its pixels would be encoded."""
    slide, region = searched.snapshot.slide(place.slide_id), place.region
    if not (slide.has_pixels or slide.width):
        raise no_places(slide.slide_id)
    anchors, size = searched.vectors(searched.position(slide.slide_id)), region_size(region)
    levels, coarsest = anchors.levels, anchors.levels[-1:]
    if len(levels) > 1:
        levels = levels[levels * working_mpp(slide) * _HALF_OCTAVE >= searched.finest_common_mpp]
    level = float([*levels[region.width * region.height / levels**2 <= MOST_PIXELS], *coarsest][0])

    rows = np.flatnonzero(anchors.places[:, 2] == level)
    away = distances_to(place.outline, region, anchors.places[rows, :2])
    if away.min() > searched.embedding_set.stride * level * _HALF_OCTAVE / 2:
        raise SlideScoutError(f"The region {place.id} holds no tissue. Choose one that does.")
    rows = rows[away == 0] if away.min() == 0 else rows[[away.argmin()]]
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_POINTS])
    points = transform_points(np.linalg.inv(placement(region, size)), anchors.places[rows, :2])
    if len(rows) == 1:  # So that a hit is centred on the one patch that matched.
        points = np.array([size]) / 2
    zoom = region.width / size[0]
    embedded = EmbeddedQuery(level / zoom, points, anchors.unscaled(rows))
    return StoredQuery(place, size, slide.mpp and slide.mpp * zoom, embedded)


def find_stored(
    sets: RegionSets, query: StoredQuery, question: Question, pixels: Query | None
) -> Found:
    """Similar tissue. Before it comes the same tissue, if there are `pixels` to tell it by."""
    places = _located(sets, pixels, question) if pixels and not sets.one_step else []
    return Found(_hits(sets.similar, query, places, question), (), query.mpp)


def find_unencoded(
    sets: RegionSets, picture: Query, question: Question, refusal: NoEncoderError
) -> Found:
    """A picture that cannot be encoded: its own place, whose stored vectors then stand for it."""
    searched, places = sets.similar, _located(sets, picture, question)
    if not places:
        raise refusal
    whole, query, note = whole_places(places), None, f"Only the same tissue was sought. {refusal}"
    if own := next((hit for hit in whole if hit.slide_id in searched.positions), None):
        # The other tool may have made no patches there.
        with suppress(SlideScoutError):
            query = stored_query(searched, own.place)
            query = replace(query, shrink=picture.given_size[0] / query.size[0])
            note = "The picture could not be encoded, so the features of its own place were used."
    hits = _hits(searched, query, places, question)
    return Found(hits, (note,), measured_scale(searched, picture, whole))


def _located(sets: RegionSets, pixels: Query, question: Question) -> list[Hit]:
    with ExitStack() as open_slides:
        locator = Locator(sets.locate, pixels, question.options.only, open_slides)
        locator.look_among_allowed()
    return locator.places


def _hits(
    searched: OpenSet, query: StoredQuery | None, places: Sequence[Hit], question: Question
) -> tuple[Hit, ...]:
    only, k = question.options.only, question.options.k
    same = admitted(searched, places, only)[:k]
    if query is None or len(same) == k:
        return tuple(same)
    return (*same, *query.similar(searched, question, places, k - len(same)))
