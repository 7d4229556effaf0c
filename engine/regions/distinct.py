"""Keeping hits that show different places, on several slides."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from engine.geometry import Region, shared_area
from engine.records.regions import Hit, SlideRegion
from engine.records.slides import SlideRecord
from engine.sets.pooling import REACH

_MOST_OVERLAP = 0.25


class DistinctHits:
    """Hits that repeat neither each other nor what is `shown` already. Offer the best first."""

    def __init__(
        self,
        shown: Sequence[SlideRegion],
        slides: Mapping[str, SlideRecord],
        a_slide: int,
        a_patient: int | None,
    ) -> None:
        self._slides, self._a_slide, self._a_patient = slides, a_slide, a_patient or math.inf
        self._kept: list[tuple[int, float, Hit]] = []
        self._of_slide: Counter[str] = Counter()
        self._of_patient: Counter[str] = Counter()
        self._regions: dict[str, list[Region]] = defaultdict(list)
        for place in shown:
            self._regions[place.slide_id].append(place.region)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def full_patients(self) -> list[str]:
        """The keys of the patients who may give no more hits."""
        return [key for key, count in self._of_patient.items() if count >= self._a_patient]

    def covers(self, slide_id: str, x: float, y: float) -> bool:
        """Whether any hit at that point would be turned down."""
        return self._of_patient[self._slides[slide_id].patient_key] >= self._a_patient or any(
            math.hypot(x - region.x, y - region.y) < min(region.width, region.height) / 2
            for region in self._regions[slide_id]
        )

    def offer(self, hit: Hit, merit: float, downsample: float) -> None:
        """Keep a hit from the level of that `downsample`, unless it repeats one."""
        region, others = hit.region, self._regions[hit.slide_id]
        # Small regions may not touch, and yet owe their likeness to the same anchors.
        if self.covers(hit.slide_id, region.x, region.y) or any(
            math.hypot(region.x - other.x, region.y - other.y) < REACH * downsample
            or repeats(region, other)
            for other in others
        ):
            return
        self._kept.append((self._of_slide[hit.slide_id] // self._a_slide, merit, hit))
        self._of_slide[hit.slide_id] += 1
        self._of_patient[self._slides[hit.slide_id].patient_key] += 1
        others.append(region)

    def best(self, k: int) -> list[Hit]:
        """`k` hits by merit: `a_slide` at most from one slide, unless the rest would be weak."""
        spread = sorted(self._kept, key=lambda one: (one[2].weak, one[0], -one[1]))[:k]
        return [hit for _, _, hit in sorted(spread, key=lambda one: (one[2].weak, -one[1]))]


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
