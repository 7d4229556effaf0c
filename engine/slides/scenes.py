"""Which of a file's images are scenes. The label and the overview beside them can name a patient.

Scenes count from 1. Scene 0 is the file as one picture: its only scene, its largest, or all of
them where they lie on the glass.
"""

import re
from collections.abc import Sequence
from typing import TypeVar

from engine.errors import SlideScoutError
from engine.slides.source import PLAUSIBLE_MPP

T = TypeVar("T")

# A whole name or line of a description, so that a scan called "macro metastasis" stays a scan.
# Converters put the file's name first, and Aperio puts the size last.
_ACCESSORY = re.compile(
    r"(.*( - | \[| #|\.\w{3,7}[ _]))?(slide[ _]?)?"
    r"(label|macro|thumbnail|overview|preview|map|mask|probability|barcode)"
    r"([ _]?image)?( \d+x\d+|[ _]?\d)?\]?",
    re.IGNORECASE,
)
_FINEST_OVERVIEW_MPP = 2.6
"""Just above a 4x scan. Scanners take their overviews at 2x or less."""


def is_accessory(name: object) -> bool:
    """Whether an image's name calls it a label, an overview or the like."""
    return bool(_ACCESSORY.fullmatch(str(name).strip()))


def is_overview(mpp: float | None, scales: Sequence[float | None]) -> bool:
    """Whether an image is as coarse as an overview, in a file whose images have those scales."""
    finest = min((one for one in scales if one and one >= PLAUSIBLE_MPP[0]), default=None)
    return bool(mpp and finest and mpp > max(_FINEST_OVERVIEW_MPP, 3 * finest))


def numbered(scenes: Sequence[T], scene: int, name: str) -> T:
    """The scene of that number."""
    if not 1 <= scene <= len(scenes):
        raise SlideScoutError(
            f"{name} is not in the file, which has {len(scenes)}. Index it again."
        )
    return scenes[scene - 1]
