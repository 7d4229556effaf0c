"""Where else does tissue look like this? Anchors vote for candidates, which are then ranked.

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
from engine.regions.appearances import Appearance, Field, appearance_around, appearance_of_region
from engine.regions.candidates import Ballot, Candidate, each_once, spread
from engine.regions.distinct import DistinctHits, most_of_a_slide
from engine.regions.poses import fit_pose
from engine.regions.ranking import LabelModel, Ranking
from engine.regions.scaling import SizedQuery, whole_places
from engine.regions.scoring import WEAK_SCORE, Scoring
from engine.regions.tones import UNKNOWN, tone_in, tone_on
from engine.sets.kind import EmbeddedQuery, SlideVectors
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.slides.query import Query
from engine.store.columns import PATIENT_KEY, PATIENT_OR_ID

_NEIGHBOURS = 48
_SPARE_CANDIDATES = 20
_MOST_STEERED = 150
_MOST_SETTLED, _AT_ONCE = 150, 32
_NEARLY_COVERED = 0.8
_OTHER_SCALE = 0.25
"""Off the merit of a hit at another magnification, which may hide several at the right one."""


@dataclass(frozen=True)
class Picture:
    """An example that is an image. `places` are where the archive has its very tissue."""

    appearance: Appearance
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
        query: SizedQuery,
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
        candidates = self._voted(k, per_slide)
        if not candidates:
            return []
        mpp = working_mpp(searched.slides[candidates[0].position]) * candidates[0].downsample
        width, height = np.divide(self._query.size, self._embedded.shrink)
        field = Field(width, height, mpp)
        ranking = self._ranking(field)
        if ranking.steered:
            candidates = self._steered(candidates, ranking, field, k, per_slide)
        pictured = [hit for picture in self._question.pictures for hit in picture.places]
        shown = [*(hit.place for hit in (*self._own, *pictured)), *options.like, *options.unlike]
        kept = DistinctHits(shown, searched.snapshot.slides, per_slide, options.per_patient)
        self._offer(kept, candidates, ranking, _MOST_SETTLED)
        self._widen(kept, ranking, k)
        return kept.best(k)

    def _voted(self, k: int, per_slide: int) -> list[Candidate]:
        def vote(voters: Array) -> list[Candidate]:
            candidates = self._ballot.vote(self._embedded.vectors, _NEIGHBOURS, voters, 0.8)
            return _shortlist(candidates, k, per_slide)

        # The query's own patient would draw nearly every vote, and leave the others a few strays.
        allowed, slides_wanted = self._allowed, math.ceil(k / per_slide)
        own = allowed & self._own_patient
        candidates = vote(own)[: k + (2 * per_slide + 1) * own.sum()] if own.any() else []
        unvoted = allowed & ~own
        if unvoted.sum() < slides_wanted:
            unvoted = allowed.copy()
            unvoted[[one.position for one in candidates]] = False
        goal = max(0, unvoted.sum() - slides_wanted)
        while unvoted.sum() > goal and (votes := vote(unvoted)):
            candidates += votes
            unvoted[[one.position for one in votes]] = False
        return candidates

    def _ranking(self, field: Field) -> Ranking:
        searched, options, pictures = self._searched, self._options, self._question.pictures
        liked, unliked = (
            [appearance_of_region(searched, example, field) for example in examples]
            + [picture.appearance for picture in pictures if picture.liked == wanted]
            for examples, wanted in ((options.like, True), (options.unlike, False))
        )
        liked = [Appearance.of(self._embedded.unscaled, self._tone()), *liked]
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
        self, candidates: list[Candidate], ranking: Ranking, field: Field, k: int, per_slide: int
    ) -> list[Candidate]:
        """The best of those, and of more that the examples and the likely label point to."""
        others = self._allowed & ~self._own_patient
        voters = [others if others.any() else self._allowed] if ranking.marked else []
        if ranking.labels:
            voters.append(self._allowed & ranking.labels.likeliest(ranking.liked[0]))
        for allowed in filter(np.any, voters):
            more = self._ballot.vote(ranking.liked, 8 * _NEIGHBOURS, allowed, 0.8)
            candidates = candidates + spread(more, _MOST_STEERED + k, _MOST_STEERED // 5)
        candidates = each_once(candidates)
        positions = np.array([one.position for one in candidates])
        directions = [
            appearance_around(
                self._searched, one.position, np.array([one.x, one.y, one.downsample]), field.side
            ).direction
            for one in candidates
        ]
        merits = ranking.merits(positions, np.array(directions))
        # The examples themselves lead, and will be dropped.
        spare = len(self._options.like) + len(self._question.pictures)
        return _shortlist([candidates[row] for row in np.argsort(-merits)], k + spare, per_slide)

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
                one
                for one in self._ballot.vote(vectors, min(neighbours, available), allowed, 0.35)
                if one.key not in tried
                and not kept.covers(
                    searched.slides[one.position].slide_id,
                    one.x,
                    one.y,
                    self._ballot.side * one.downsample,
                )
            )
            while len(kept) < k and (some := list(islice(fresh, min(k - len(kept), _AT_ONCE)))):
                tried.update(one.key for one in some)
                self._offer(kept, some, ranking, 0)
            if neighbours >= available:
                return

    def _anchors(self, position: int) -> SlideVectors:
        """A slide that keeps coming up is read whole, which by then costs less than more visits."""
        stored = self._searched.vectors(position)
        self._visits[position] += 1
        if position not in self._whole and self._visits[position] > 4 + len(stored.places) / 500:
            self._whole[position] = SlideVectors(stored.places, stored.unscaled(None).__getitem__)
        return self._whole.get(position, stored)

    def _offer(
        self, kept: DistinctHits, candidates: Sequence[Candidate], ranking: Ranking, settled: int
    ) -> None:
        """Lay the query on each candidate, with more care on the first `settled`."""
        fitted = [
            fit_pose(
                self._searched,
                self._anchors(one.position),
                self._query,
                self._embedded,
                one,
                settle=row < settled,
            )
            for row, one in enumerate(candidates)
        ]
        positions = np.array([one.position for one in candidates])
        directions = np.array([direction for _, direction in fitted])
        tones = np.array(
            [
                tone_on(
                    self._searched,
                    one.position,
                    np.reshape(hit.matches, (-1, 4))[:, 2:],
                    one.downsample,
                )
                for one, (hit, _) in zip(candidates, fitted, strict=True)
            ]
        )
        # The corners of a turned outline often jut out, which is not yet tissue that differs.
        lengths = np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
        scores = ranking.scoring.scores(
            positions, directions / np.maximum(lengths, _NEARLY_COVERED), tones
        )
        merits = ranking.merits(positions, directions, tones) if ranking.steered else scores
        levels = np.array([one.downsample for one in candidates])
        merits = merits - _OTHER_SCALE * self._ballot.other_scale(positions, levels)
        labelled = ranking.labels.known(positions) if ranking.labels else np.zeros(len(candidates))
        for row in np.argsort(-merits, kind="stable"):
            score = float(scores[row])
            hit = replace(
                fitted[row][0], score=score, weak=score < WEAK_SCORE, by_label=bool(labelled[row])
            )
            kept.offer(hit, float(merits[row]), candidates[row].downsample)


def _shortlist(candidates: Sequence[Candidate], k: int, per_slide: int) -> list[Candidate]:
    """Each slide's turn, and the best overall in case the other slides have nothing alike."""
    in_turn = spread(candidates, 2 * k + _SPARE_CANDIDATES, 2 * per_slide + 1)
    return each_once([*in_turn, *candidates[: 2 * k]])
