"""Vectors that were encoded before their slide's scale was corrected."""

import math

from engine.records.slides import EmbeddingSet, Member, SlideRecord
from engine.sets.roles import region_sets
from engine.store.snapshot import Snapshot

_RESCALE_OCTAVES = 0.2
"""A corrected scale that differs by more than this makes a slide's vectors stale."""


def is_stale(slide: SlideRecord, member: Member) -> bool:
    """Whether the slide's scale has been corrected since it was encoded."""
    if slide.mpp is None or member.mpp is None:
        return slide.mpp != member.mpp
    return abs(math.log2(slide.mpp / member.mpp)) > _RESCALE_OCTAVES


def stale_by_set(snapshot: Snapshot) -> list[tuple[EmbeddingSet, list[SlideRecord]]]:
    """Each region set that has stale slides, with those slides."""
    found = []
    for known in region_sets(snapshot):
        held = ((snapshot.slides[name], one) for name, one in snapshot.members[known.name].items())
        if stale := [slide for slide, member in held if is_stale(slide, member)]:
            found.append((known, stale))
    return found
