"""Which slides a region search may answer with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Array
from engine.naming import folded
from engine.records.slides import SlideRecord


@dataclass(frozen=True)
class SlideFilter:
    """Which slides may be hits.

    `exclude_patient` names one patient or several. A slide with no patient is excluded by its id.
    """

    site: str | None = None
    label: str | None = None
    exclude_patient: str | tuple[str, ...] | None = None
    in_slide: str | None = None

    @property
    def left_out(self) -> tuple[str, ...]:
        """The patients to leave out."""
        named = self.exclude_patient
        return (named,) if isinstance(named, str) else named or ()

    def without(self, slide: SlideRecord) -> "SlideFilter":
        """This filter, leaving out the slide's patient as well."""
        if self.excludes(slide):
            return self
        return replace(self, exclude_patient=(*self.left_out, slide.patient_or_id))

    def allowed(self, slides: Sequence[SlideRecord]) -> Array:
        """For each slide, whether it passes."""
        if self == EVERY_SLIDE:
            return np.ones(len(slides), bool)
        return np.array([self._admits(slide) for slide in slides], bool)

    def excludes(self, slide: SlideRecord) -> bool:
        """Whether the slide is of a patient to leave out."""
        return any(_same_text(patient, slide.patient_or_id) for patient in self.left_out)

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
