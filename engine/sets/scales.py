"""The levels, an octave apart, at which a slide is indexed, and the scale that they rest on."""

import math
from collections.abc import Iterable

from engine.records.sets import Member
from engine.records.slides import ASSUMED_MPP, SlideRecord
from engine.wording import some_of

# Levels finer than the set's own are added while they stay this small. A guessed scale may be far
# too coarse, so it gets more room.
_FINER_PIXELS = 2_000**2
_FINER_PIXELS_UNKNOWN_SCALE = 5_000**2
_COARSEST_SIDE = 224
_LEAST_DOWNSAMPLE = math.sqrt(0.5)
_RESCALE_OCTAVES = 0.2
"""A corrected scale that differs by more than this makes a slide's vectors stale."""


def working_mpp(slide: SlideRecord) -> float:
    """The slide's scale, or the one that is assumed for it."""
    return slide.mpp or ASSUMED_MPP


def guessed_scale_notes(slides: Iterable[SlideRecord]) -> tuple[str, ...]:
    """What a result must say if it rests on the scale of these slides, and some state none."""
    guessed = [slide.slide_id or slide.path for slide in slides if slide.mpp is None]
    if not guessed:
        return ()
    return (
        f"No scale is stated for {some_of(list(dict.fromkeys(guessed)))}, so this rests on a guess "
        f"of 20x ({ASSUMED_MPP} µm/px). Give the scale if it is another.",
    )


def levels_of(slide: SlideRecord, finest_mpp: float) -> tuple[float, ...]:
    """The downsample of each level, finest first."""
    width, height, downsample = slide.width, slide.height, finest_mpp / working_mpp(slide)
    while downsample < _LEAST_DOWNSAMPLE:
        downsample *= 2
    room = _FINER_PIXELS if slide.mpp else _FINER_PIXELS_UNKNOWN_SCALE
    while downsample / 2 >= _LEAST_DOWNSAMPLE and width * height / (downsample / 2) ** 2 <= room:
        downsample /= 2
    levels = [downsample]
    while max(width, height) / (levels[-1] * 2) >= _COARSEST_SIDE:
        levels.append(levels[-1] * 2)
    return tuple(levels)


def is_stale(slide: SlideRecord, member: Member) -> bool:
    """Whether the slide's scale has been corrected since it was encoded."""
    if slide.mpp is None or member.mpp is None:
        return slide.mpp != member.mpp
    return abs(math.log2(slide.mpp / member.mpp)) > _RESCALE_OCTAVES
