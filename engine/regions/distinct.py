"""Keeping hits that show different places, on several slides."""

import math
from collections import defaultdict
from collections.abc import Sequence

from engine.geometry import Region, shared_area
from engine.records.regions import Hit

_MOST_OVERLAP = 0.25


class DistinctHits:
    """Hits that repeat neither each other nor those `taken`. Offer the best first."""

    def __init__(self, taken: Sequence[Hit], a_slide: int) -> None:
        self._a_slide = a_slide
        self._kept: list[tuple[int, Hit]] = []
        self._regions: dict[str, list[Region]] = defaultdict(list)
        for hit in taken:
            self._regions[hit.slide_id].append(hit.region)

    def __len__(self) -> int:
        return len(self._kept)

    def covers(self, slide_id: str, x: float, y: float) -> bool:
        """Whether a point is so deep in a kept region that any hit there would repeat it."""
        return any(
            math.hypot(x - region.x, y - region.y) < min(region.width, region.height) / 2
            for region in self._regions[slide_id]
        )

    def offer(self, hit: Hit) -> None:
        """Keep the hit unless it repeats one."""
        others = self._regions[hit.slide_id]
        if not any(repeats(hit.region, other) for other in others):
            self._kept.append((len(others) // self._a_slide, hit))
            others.append(hit.region)

    def best(self, k: int) -> list[Hit]:
        """`k` hits by score: at most `a_slide` from one slide, unless more are needed."""
        spread = sorted(self._kept, key=lambda pair: (pair[0], -pair[1].score))[:k]
        return sorted((hit for _, hit in spread), key=lambda hit: -hit.score)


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
