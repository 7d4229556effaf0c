"""Where else does tissue look like this? Anchors vote for spots, which are ranked by meaning.

Everything here works from stored vectors: no slide is opened.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from engine.arrays import Array, unit_rows
from engine.geometry import placement, transform_points
from engine.records.regions import Hit, RegionOptions, SlideRegion
from engine.regions.distinct import DistinctHits, most_of_a_slide
from engine.regions.looks import Field, Look, look_around, look_of_region
from engine.regions.poses import fit_pose
from engine.regions.ranking import LabelModel, Ranking
from engine.regions.scaling import Framed, whole_places
from engine.regions.scoring import WEAK_SCORE, Scoring
from engine.regions.spots import Ballot, Spot, each_once, spread
from engine.regions.tones import UNKNOWN, tone_in, tone_on
from engine.sets.kind import EmbeddedQuery, SlideVectors
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.slides.query import Query
from engine.store.columns import PATIENT_KEY, PATIENT_OR_ID

_NEIGHBOURS = 48
_SPARE_SPOTS = 20
_STEERED_SPOTS = 150
_MOST_SETTLED, _AT_ONCE = 150, 32
_NEARLY_COVERED = 0.8
_OTHER_SCALE = 0.25
"""Off the merit of a hit at another magnification, which may hide several at the right one."""


@dataclass(frozen=True)
class Picture:
    """An example that is an image. `places` are where the archive has its very tissue."""

    look: Look
    liked: bool
    places: Sequence[Hit]


@dataclass(frozen=True)
class Question:
    """What is asked beside the query's pixels. `origin` is the region that it was cut from."""

    options: RegionOptions
    pictures: Sequence[Picture] = ()
    origin: SlideRegion | None = None


class SimilarSearch:
    """One query's search. `own` are the places of its very tissue, and `mpp` its scale if known."""

    def __init__(
        self,
        searched: OpenSet,
        query: Framed,
        embedded: EmbeddedQuery,
        mpp: float | None,
        own: Sequence[Hit],
        question: Question,
    ) -> None:
        self._searched, self._query, self._embedded = searched, query, embedded
        self._own, self._question, self._options = own, question, question.options
        self._allowed = searched.passing(self._options.only)
        side = min(query.size) / embedded.shrink
        self._ballot = Ballot(searched, side, mpp and mpp * embedded.shrink)
        origins = [place.slide_id for place in (*own, question.origin) if place]
        patients = {searched.snapshot.slides[slide_id].patient_key for slide_id in origins}
        self._visits: Counter[int] = Counter()
        self._whole: dict[int, SlideVectors] = {}
        self._own_patient = searched.columns.among(PATIENT_KEY, patients)

    def best(self, k: int) -> list[Hit]:
        """The `k` best regions that repeat neither each other nor an example, on several slides.

        The search widens until it has `k` of them or has seen every allowed anchor.
        """
        searched, options = self._searched, self._options
        per_slide = most_of_a_slide(k, int(self._allowed.sum()), options.per_patient)
        spots = self._voted(k, per_slide)
        if not spots:
            return []
        mpp = working_mpp(searched.slides[spots[0].position]) * spots[0].downsample
        width, height = np.divide(self._query.size, self._embedded.shrink)
        field = Field(width, height, mpp)
        ranking = self._ranking(field)
        if ranking.steered:
            spots = self._steered(spots, ranking, field, k, per_slide)
        pictured = [hit for picture in self._question.pictures for hit in picture.places]
        shown = [*(hit.place for hit in (*self._own, *pictured)), *options.like, *options.unlike]
        kept = DistinctHits(shown, searched.snapshot.slides, per_slide, options.per_patient)
        self._offer(kept, spots, ranking, _MOST_SETTLED)
        self._widen(kept, ranking, k)
        return kept.best(k)

    def _voted(self, k: int, per_slide: int) -> list[Spot]:
        def vote(voters: Array) -> list[Spot]:
            spots = self._ballot.vote(self._embedded.vectors, _NEIGHBOURS, voters, 0.8)
            return _shortlist(spots, k, per_slide)

        # The query's own patient would draw nearly every vote, and leave the others a few strays.
        allowed, slides_wanted = self._allowed, math.ceil(k / per_slide)
        own = allowed & self._own_patient
        spots = vote(own)[: k + (2 * per_slide + 1) * own.sum()] if own.any() else []
        unvoted = allowed & ~own
        if unvoted.sum() < slides_wanted:
            unvoted = allowed.copy()
            unvoted[[spot.position for spot in spots]] = False
        goal = max(0, unvoted.sum() - slides_wanted)
        while unvoted.sum() > goal and (votes := vote(unvoted)):
            spots += votes
            unvoted[[spot.position for spot in votes]] = False
        return spots

    def _ranking(self, field: Field) -> Ranking:
        searched, options, pictures = self._searched, self._options, self._question.pictures
        liked, unliked = (
            [look_of_region(searched, example, field) for example in examples]
            + [picture.look for picture in pictures if picture.liked == wanted]
            for examples, wanted in ((options.like, True), (options.unlike, False))
        )
        liked = [Look.of(self._embedded.unscaled, self._tone()), *liked]
        # A patient who is left out is most likely the query's.
        unseen = self._own_patient | searched.columns.among(PATIENT_OR_ID, options.only.left_out)
        labels = LabelModel(searched, options.by, field, unseen) if options.by else None
        return Ranking(liked, unliked, labels, Scoring(searched, field, liked, ~unseen))

    def _tone(self) -> Array:
        """A screenshot may be recoloured, so its own place on the slide tells better."""
        searched, query, embedded = self._searched, self._query, self._embedded
        for place in (self._question.origin, *(hit.place for hit in whole_places(self._own))):
            if place and place.slide_id in searched.positions:
                points = transform_points(placement(place.region, query.size), embedded.points)
                level = embedded.shrink * place.region.width / query.size[0]
                return tone_on(searched, searched.positions[place.slide_id], points, level)
        if not isinstance(query, Query):
            return UNKNOWN
        return tone_in(
            query.pixels, embedded.points, searched.embedding_set.stride * embedded.shrink
        )

    def _steered(
        self, spots: list[Spot], ranking: Ranking, field: Field, k: int, per_slide: int
    ) -> list[Spot]:
        """The best of those spots, and of more that the examples and the likely label point to."""
        others = self._allowed & ~self._own_patient
        voters = [others if others.any() else self._allowed] if ranking.marked else []
        if ranking.labels:
            voters.append(self._allowed & ranking.labels.likeliest(ranking.liked[0]))
        for allowed in filter(np.any, voters):
            more = self._ballot.vote(ranking.liked, 8 * _NEIGHBOURS, allowed, 0.8)
            spots = spots + spread(more, _STEERED_SPOTS + k, _STEERED_SPOTS // 5)
        spots = each_once(spots)
        directions = [
            look_around(
                self._searched, s.position, np.array([s.x, s.y, s.downsample]), field.side
            ).direction
            for s in spots
        ]
        merits = ranking.merits(np.array([spot.position for spot in spots]), np.array(directions))
        # The examples themselves lead, and will be dropped.
        spare = len(self._options.like) + len(self._question.pictures)
        return _shortlist([spots[row] for row in np.argsort(-merits)], k + spare, per_slide)

    def _widen(self, kept: DistinctHits, ranking: Ranking, k: int) -> None:
        searched, neighbours, tried = self._searched, _NEIGHBOURS, set[object]()
        while len(kept) < k:
            allowed = self._allowed & ~searched.columns.among(PATIENT_KEY, kept.full_patients)
            neighbours, available = 4 * neighbours, int(searched.counts[allowed].sum())
            if not available:
                return
            vectors = self._embedded.vectors
            if neighbours > 16 * _NEIGHBOURS:  # So far down the list, one voter does as well.
                vectors = unit_rows(vectors.sum(axis=0, keepdims=True))
            fresh = (
                spot
                for spot in self._ballot.vote(vectors, min(neighbours, available), allowed, 0.35)
                if spot.key not in tried
                and not kept.covers(
                    searched.slides[spot.position].slide_id,
                    spot.x,
                    spot.y,
                    self._ballot.side * spot.downsample,
                )
            )
            while len(kept) < k and (some := list(islice(fresh, min(k - len(kept), _AT_ONCE)))):
                tried.update(spot.key for spot in some)
                self._offer(kept, some, ranking, 0)
            if neighbours >= available:
                return

    def _anchors(self, spot: Spot) -> SlideVectors:
        """A slide that keeps coming up is read whole, which by then costs less than more visits."""
        position, stored = spot.position, self._searched.vectors(spot.position)
        self._visits[position] += 1
        if position not in self._whole and self._visits[position] > 4 + len(stored.places) / 500:
            self._whole[position] = SlideVectors(stored.places, stored.unscaled(None).__getitem__)
        return self._whole.get(position, stored)

    def _offer(
        self, kept: DistinctHits, spots: Sequence[Spot], ranking: Ranking, settled: int
    ) -> None:
        """Lay the query on each spot, with more care on the first `settled`."""
        fitted = [
            fit_pose(
                self._searched,
                self._anchors(spot),
                self._query,
                self._embedded,
                spot,
                settle=row < settled,
            )
            for row, spot in enumerate(spots)
        ]
        positions = np.array([spot.position for spot in spots])
        directions = np.array([direction for _, direction in fitted])
        tones = np.array(
            [
                tone_on(
                    self._searched,
                    spot.position,
                    np.reshape(hit.matches, (-1, 4))[:, 2:],
                    spot.downsample,
                )
                for spot, (hit, _) in zip(spots, fitted, strict=True)
            ]
        )
        # The corners of a turned outline often jut out, which is not yet tissue that differs.
        lengths = np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
        scores = ranking.scoring.scores(
            positions, directions / np.maximum(lengths, _NEARLY_COVERED), tones
        )
        merits = ranking.merits(positions, directions, tones) if ranking.steered else scores
        levels = np.array([spot.downsample for spot in spots])
        merits = merits - _OTHER_SCALE * self._ballot.other_scale(positions, levels)
        labelled = ranking.labels.known(positions) if ranking.labels else np.zeros(len(spots))
        for row in np.argsort(-merits, kind="stable"):
            score = float(scores[row])
            hit = replace(
                fitted[row][0], score=score, weak=score < WEAK_SCORE, by_label=bool(labelled[row])
            )
            kept.offer(hit, float(merits[row]), spots[row].downsample)


def _shortlist(spots: Sequence[Spot], k: int, per_slide: int) -> list[Spot]:
    """Each slide's turn, and the best overall in case the other slides have nothing alike."""
    return each_once([*spread(spots, 2 * k + _SPARE_SPOTS, 2 * per_slide + 1), *spots[: 2 * k]])
