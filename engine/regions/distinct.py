"""Keeping hits that show different places, on several slides."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from engine.arrays import Array
from engine.geometry import Region, shared_area
from engine.records.regions import Hit, SlideRegion
from engine.records.slides import SlideRecord
from engine.sets.pooling import REACH

_MOST_OVERLAP = 0.25
_SURELY_REPEATS = 0.68
"""Two squares whose centres are within this much of a side overlap by more than that."""


class DistinctHits:
    """Hits that repeat neither each other nor what is `shown` already. Offer the best first."""

    def __init__(
        self,
        shown: Sequence[SlideRegion],
        slides: Mapping[str, SlideRecord],
        per_slide: int,
        per_patient: int | None,
    ) -> None:
        self._slides, self._per_slide = slides, per_slide
        self._per_patient = per_patient or math.inf
        self._kept: list[tuple[int, float, Hit]] = []
        self._of_slide: Counter[str] = Counter()
        self._of_patient: Counter[str] = Counter()
        self._regions: dict[str, list[Region]] = defaultdict(list)
        self._extents: dict[str, Array] = defaultdict(lambda: np.empty((0, 4)))
        """Each of those regions' x, y, shorter side and diagonal."""
        for place in shown:
            self._add(place.slide_id, place.region)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def full_patients(self) -> list[str]:
        """The keys of the patients who may give no more hits."""
        return [key for key, count in self._of_patient.items() if count >= self._per_patient]

    def covers(self, slide_id: str, x: float, y: float, side: float) -> bool:
        """Whether any hit at that point, whose shorter side is at least that, would be refused."""
        xs, ys, sides, _ = self._extents[slide_id].T
        reach = np.maximum(sides / 2, _SURELY_REPEATS * np.minimum(sides, side))
        full = self._of_patient[self._slides[slide_id].patient_key] >= self._per_patient
        return full or bool((np.hypot(xs - x, ys - y) < reach).any())

    def offer(self, hit: Hit, merit: float, downsample: float) -> None:
        """Keep a hit from the level of that `downsample`, unless it repeats one."""
        region, others = hit.region, self._regions[hit.slide_id]
        xs, ys, _, diagonals = self._extents[hit.slide_id].T
        away = np.hypot(xs - region.x, ys - region.y)
        # Further apart than this, two regions share only their corners.
        near = np.flatnonzero(away < 0.4 * (diagonals + math.hypot(region.width, region.height)))
        if (
            self.covers(hit.slide_id, region.x, region.y, min(region.width, region.height))
            # Small regions may not touch, and yet owe their likeness to the same anchors.
            or (away < REACH * downsample).any()
            or any(repeats(region, others[row]) for row in near[np.argsort(away[near])])
        ):
            return
        self._kept.append((self._of_slide[hit.slide_id] // self._per_slide, merit, hit))
        self._of_slide[hit.slide_id] += 1
        self._of_patient[self._slides[hit.slide_id].patient_key] += 1
        self._add(hit.slide_id, region)

    def best(self, k: int) -> list[Hit]:
        """`k` hits by merit: `per_slide` at most from one slide, unless the rest would be weak."""
        spread = sorted(self._kept, key=lambda one: (one[2].weak, one[0], -one[1]))[:k]
        return [hit for _, _, hit in sorted(spread, key=lambda one: (one[2].weak, -one[1]))]

    def _add(self, slide_id: str, region: Region) -> None:
        sides = region.width, region.height
        extent = region.x, region.y, min(sides), math.hypot(*sides)
        self._regions[slide_id].append(region)
        self._extents[slide_id] = np.vstack([self._extents[slide_id], extent])


def most_of_a_slide(k: int, slides: int, per_patient: int | None) -> int:
    """A fifth of a list, or more if so few slides pass."""
    return min(math.ceil(k / min(5, max(1, slides))), per_patient or k)


def repeats_any(hit: Hit, others: Sequence[Hit]) -> bool:
    """Whether a hit shows much of the same place as one of the others."""
    return any(one.slide_id == hit.slide_id and repeats(hit.region, one.region) for one in others)


def repeats(first: Region, second: Region) -> bool:
    """Whether two regions on one slide show much of the same place."""
    reach = math.hypot(first.width, first.height) + math.hypot(second.width, second.height)
    if math.hypot(first.x - second.x, first.y - second.y) > reach / 2:
        return False
    smaller = min(first.width * first.height, second.width * second.height)
    return shared_area(first, second) > _MOST_OVERLAP * smaller
