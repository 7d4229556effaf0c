"""Where is this? Keypoints propose places, and pixels confirm them."""

from collections.abc import Iterable
from contextlib import ExitStack

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.geometry import Region, iou, nearest_region
from engine.regions.keypoints import Keypoints
from engine.regions.library import RegionLibrary
from engine.regions.query import Query
from engine.regions.results import Hit, point_pairs
from engine.regions.slide_files import open_indexed
from engine.regions.verification import verify
from engine.regions.voting import Proposal, propose, query_keypoints
from engine.slides.slide import Slide

_LOOKS = ((288, 60, True), (640, 120, False))
"""The query's side, its keypoints an octave, and whether the index may be hasty."""
_CHECKS_A_LOOK = 4
_CONVINCING_MATCHES = 6
_MOST_COPIES = 50


class Locator:
    """Gathers the places that show one query's own tissue.

    `unchecked` holds convincing places on slides that cannot be read, and `notes` says why.
    """

    def __init__(self, library: RegionLibrary, query: Query, open_slides: ExitStack) -> None:
        self.confirmed: list[Hit] = []
        self.unchecked: list[Hit] = []
        self.notes: list[str] = []
        self._library = library
        self._query = query
        self._open_slides = open_slides
        self._slides: dict[int, Slide | None] = {}
        self._keypoints: dict[float, Keypoints] = {}
        self._tried: list[tuple[int, Region]] = []

    def look(self, allowed: Array | None = None) -> None:
        """Search the `allowed` slides, looking no closer than it takes to confirm a place."""
        before = len(self.confirmed)
        for largest, per_octave, quick in _LOOKS:
            side = min(largest, 2 * self._query.side)
            if side not in self._keypoints:
                self._keypoints[side] = query_keypoints(self._query, side, per_octave)
            self._check(propose(self._library, self._query, self._keypoints[side], allowed, quick))
            if len(self.confirmed) > before:
                return

    def _check(self, proposals: Iterable[Proposal]) -> None:
        """Compare the best proposals with the pixels."""
        before, misses = len(self.confirmed), 0
        for proposal in proposals:
            convincing = len(proposal.query_points) >= _CONVINCING_MATCHES
            found = len(self.confirmed) - before
            if misses == _CHECKS_A_LOOK or found == _MOST_COPIES or (found and not convincing):
                return
            guess = nearest_region(proposal.matrix, self._query.size)
            if self._is_new(proposal.position, guess):
                self._tried.append((proposal.position, guess))
                misses += not self._confirm(proposal, guess, convincing)

    def _is_new(self, position: int, guess: Region) -> bool:
        slide_id = self._library.slides[position].slide_id
        return not _is_among(slide_id, guess, self.confirmed + self.unchecked) and not any(
            tried == position and region.mirrored == guess.mirrored and iou(region, guess) > 0.97
            for tried, region in self._tried
        )

    def _confirm(self, proposal: Proposal, guess: Region, convincing: bool) -> bool:
        record = self._library.slides[proposal.position]
        matches = point_pairs(proposal.query_points * self._query.shrink, proposal.slide_points)
        slide = self._open(proposal.position)
        if slide is None:
            if convincing:
                score = len(matches) / (len(matches) + _CONVINCING_MATCHES)
                hit = Hit(record.slide_id, guess, score, matches=matches, unchecked=True)
                self.unchecked.append(hit)
            return False
        alignment = verify(self._query, slide, record.mpp, proposal.matrix)
        if alignment is None or _is_among(record.slide_id, alignment.region, self.confirmed):
            return False
        hit = Hit(record.slide_id, alignment.region, alignment.correlation, True, matches)
        self.confirmed = sorted([*self.confirmed, hit], key=lambda hit: -hit.score)
        return True

    def _open(self, position: int) -> Slide | None:
        if position not in self._slides:
            record = self._library.slides[position]
            try:
                slide = open_indexed(self._library.store, record)
                self._slides[position] = self._open_slides.enter_context(slide)
            except SlideScoutError as error:
                self._slides[position] = None
                self.notes.append(f"{record.slide_id} could not be checked against pixels: {error}")
        return self._slides[position]


def _is_among(slide_id: str, region: Region, hits: Iterable[Hit]) -> bool:
    return any(hit.slide_id == slide_id and iou(hit.region, region) > 0.3 for hit in hits)
