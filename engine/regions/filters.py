"""Which slides a region search may answer with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.naming import folded
from engine.records import SlideRecord


@dataclass(frozen=True)
class SlideFilter:
    """Which slides may be hits. A slide with no patient is excluded by its id."""

    site: str | None = None
    label: str | None = None
    exclude_patient: str | None = None
    in_slide: str | None = None

    def allowed(self, slides: Sequence[SlideRecord]) -> Array:
        """For each slide, whether it passes."""
        if self == EVERY_SLIDE:
            return np.ones(len(slides), bool)
        return np.array([self._admits(slide) for slide in slides], bool)

    def excludes(self, slide: SlideRecord) -> bool:
        """Whether the slide is of the patient to leave out."""
        patient = slide.patient_or_id
        return self.exclude_patient is not None and _same_text(self.exclude_patient, patient)

    def _admits(self, slide: SlideRecord) -> bool:
        return (
            _same_text(self.site, slide.site)
            and _same_text(self.label, slide.label)
            and not self.excludes(slide)
            and self.in_slide in (None, slide.slide_id)
        )


EVERY_SLIDE = SlideFilter()


def _same_text(wanted: str | None, found: str | None) -> bool:
    return wanted is None or folded(wanted) == folded(found)
