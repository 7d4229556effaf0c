"""Where is this? Keypoints propose places, and pixels confirm them."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.geometry import Region, has_area, iou, nearest_region
from engine.pictures import open_indexed
from engine.records.regions import EVERY_SLIDE, Hit, SlideFilter
from engine.regions.distinct import repeats_any
from engine.regions.hits import hit_of_part, point_pairs
from engine.regions.matches import Matches, Probes, match_in_index, query_probes
from engine.regions.pieces import Piece, agreeing_piece, pose_around
from engine.regions.verification import glance, verify
from engine.regions.voting import Proposal, at_stated_scale, match_groups, propose
from engine.sets.kind import SlideVectors
from engine.sets.opened import OpenSet
from engine.slides.query import Query
from engine.slides.slide import Slide

_ROUNDS = ((288, 60, 48), (640, 120, 8))
"""The query's side, its keypoints an octave, and how many weak groups of matches are followed."""
_GOOD_SUPPORT = 0.6
"""Groups below this are mostly chance, and are followed only if the others come to nothing."""
_MOST_MISSES = 4
_FEWEST_MATCHES = 3
"""Chance gives most queries places with fewer. Of those, only the best is worth a check."""
_CONVINCING_MATCHES = 6
_MATCHES_OF_A_PIECE = 4
_MOST_COPIES = 50


class Locator:
    """Gathers the places that show one query's own tissue.

    `confirmed` places show all of it. `pieces` show a box of it, and their hits refer to that box.
    `unchecked` holds convincing places on slides that cannot be read, and `notes` says why.
    """

    def __init__(
        self, keypoints: OpenSet | None, query: Query, only: SlideFilter, open_slides: ExitStack
    ) -> None:
        self.confirmed: list[Hit] = []
        self.pieces: list[tuple[Piece, Hit]] = []
        self.unchecked: list[Hit] = []
        self.notes: list[str] = []
        self.keypoints, self.query, self.only = keypoints, query, only
        self._records = keypoints.slides if keypoints else ()
        self._open_slides = open_slides
        self._slides: dict[int, Slide | SlideScoutError] = {}
        self._probes: dict[float, Probes] = {}
        self._tried: list[tuple[int, Region]] = []

    @property
    def places(self) -> list[Hit]:
        """Every place of the query's own tissue, surest first."""
        parts = [
            hit_of_part(hit, piece.box, self.query)
            for piece, hit in self.pieces
            if not repeats_any(hit, self.confirmed)
        ]
        return self.confirmed + parts + self.unchecked

    def for_part(self, query: Query) -> "Locator":
        """A locator for a part of the query, which shares this one's open slides and notes."""
        part = Locator(self.keypoints, query, self.only, self._open_slides)
        part._slides, part.notes = self._slides, self.notes
        return part

    def look_among_allowed(self) -> None:
        """Search every slide first: even a hit that the filters leave out tells the zoom."""
        self.look()
        if self.keypoints is None or self.only == EVERY_SLIDE:
            return
        allowed = self.keypoints.passing(self.only)
        admitted = any(allowed[self.keypoints.positions[hit.slide_id]] for hit in self.confirmed)
        if not admitted and 0 < allowed.mean() < 0.5:
            self.look(allowed)

    def look_in(self, slide_ids: Collection[str]) -> None:
        """Search just those slides. With so few rivals, true matches have good support."""
        if self.keypoints:
            wanted = [self.keypoints.positions.get(slide_id, -1) for slide_id in slide_ids]
            self.look(np.isin(np.arange(len(self._records)), wanted), thorough=False)

    def look(self, allowed: Array | None = None, *, thorough: bool = True) -> None:
        """Search the `allowed` slides, looking no closer than it takes to confirm a place."""
        if self.keypoints is None:
            return
        for number, (largest, per_octave, weak) in enumerate(_ROUNDS):
            side = min(largest, 2 * self.query.side)
            if side not in self._probes:
                self._probes[side] = query_probes(self.query, side, per_octave)
            if not (probes := self._probes[side]):
                continue
            # The second round has several times the keypoints, so each may be sought in haste.
            matches = match_in_index(self.keypoints, probes, allowed, quick=number > 0)
            # A stated scale narrows the first round alone, since people mistake 20x for 20 µm/px.
            if not number:
                matches = at_stated_scale(self.keypoints, self.query, matches)
            if self.follow(self.keypoints.vectors, probes, matches, weak if thorough else 0):
                return

    def follow(
        self,
        keypoints_of: Callable[[int], SlideVectors],
        probes: Probes,
        matches: Matches,
        weak: int,
    ) -> bool:
        """Whether the pixels confirm a new place, among the good groups or so many `weak` ones."""
        before, found = len(self.confirmed), match_groups(self.query, matches, _MOST_COPIES + weak)
        good = sum(group.support >= _GOOD_SUPPORT for group in found)
        for followed in (found[:good], found[good : good + weak]):
            self._check(propose(keypoints_of, self.query, probes, followed))
            if len(self.confirmed) > before:
                return True
        return False

    def glance_at(self, proposal: Proposal) -> None:
        """Check a proposal that has too few matches to be worth more than a glance."""
        slide = self.open(proposal.position)
        if slide and (matrix := glance(self.query, slide, proposal.matrix)) is not None:
            guess = nearest_region(matrix, self.query.size)
            if has_area(guess):
                self._confirm(replace(proposal, matrix=matrix), guess, convincing=False)

    def open(self, position: int) -> Slide | None:
        """A slide's pixels, or None if they cannot be read."""
        if self.keypoints and position not in self._slides:
            record = self._records[position]
            try:
                slide = open_indexed(self.keypoints.store, record)
                self._slides[position] = self._open_slides.enter_context(slide)
            except SlideScoutError as error:
                self._slides[position] = error
        opened = self._slides[position]
        return None if isinstance(opened, SlideScoutError) else opened

    def _check(self, proposals: Iterable[Proposal]) -> None:
        """Compare the best proposals with the pixels."""
        before, misses = len(self.confirmed), 0
        for rank, proposal in enumerate(proposals):
            if len(proposal.query_points) < (_FEWEST_MATCHES if rank else 2):
                return
            convincing = len(proposal.query_points) >= _CONVINCING_MATCHES
            found = len(self.confirmed) - before
            if misses == _MOST_MISSES or found == _MOST_COPIES or (found and not convincing):
                return
            guess = nearest_region(proposal.matrix, self.query.size)
            if has_area(guess) and self._is_new(proposal.position, guess):
                self._tried.append((proposal.position, guess))
                misses += not self._confirm(proposal, guess, convincing)

    def _is_new(self, position: int, guess: Region) -> bool:
        slide_id = self._records[position].slide_id
        return not _is_among(slide_id, guess, self.confirmed + self.unchecked) and not any(
            tried == position and region.mirrored == guess.mirrored and iou(region, guess) > 0.97
            for tried, region in self._tried
        )

    def _confirm(self, proposal: Proposal, guess: Region, convincing: bool) -> bool:
        record = self._records[proposal.position]
        matches = point_pairs(proposal.query_points * self.query.shrink, proposal.slide_points)
        slide = self.open(proposal.position)
        if slide is None:
            # Said here, since a closer look also opens slides that have nothing to do with it.
            error = self._slides[proposal.position]
            note = f"{record.slide_id} could not be checked against pixels: {error}"
            if note not in self.notes:
                self.notes.append(note)
            if convincing:
                score = len(matches) / (len(matches) + _CONVINCING_MATCHES)
                hit = Hit(record.slide_id, guess, score, matches=matches, unchecked=True)
                self.unchecked.append(hit)
            return False
        alignment = verify(self.query, slide, record.mpp, proposal.matrix)
        if alignment is None or not alignment.throughout:
            return self._confirm_piece(proposal, slide, alignment.matrix if alignment else None)
        if _is_among(record.slide_id, alignment.region, self.confirmed):
            return False
        hit = Hit(record.slide_id, alignment.region, alignment.correlation, True, matches)
        self.confirmed = sorted([*self.confirmed, hit], key=lambda hit: -hit.score)
        return True

    def _confirm_piece(self, proposal: Proposal, slide: Slide, matrix: Array | None) -> bool:
        record, points = self._records[proposal.position], proposal.query_points
        if matrix is None and len(points) >= _MATCHES_OF_A_PIECE:
            matrix = pose_around(self.query, slide, record.mpp, proposal.matrix, points)
        piece = None if matrix is None else agreeing_piece(self.query, slide, record.mpp, matrix)
        if piece is None or _is_among(record.slide_id, piece.alignment.region, self.places):
            return False
        points = points - piece.box[:2]
        inside = ((points >= 0) & (points <= piece.box[2:])).all(axis=1)
        matches = point_pairs(points[inside], proposal.slide_points[inside])
        hit = Hit(
            record.slide_id, piece.alignment.region, piece.alignment.correlation, True, matches
        )
        self.pieces.append((piece, hit))
        return True


def _is_among(slide_id: str, region: Region, hits: Iterable[Hit]) -> bool:
    return any(hit.slide_id == slide_id and iou(hit.region, region) > 0.3 for hit in hits)
