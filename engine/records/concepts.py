"""Concepts: tissue types that are taught by example, and what is measured of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from engine.arrays import Array
from engine.notes import Noted
from engine.records.regions import SlideRegion
from engine.records.slides import Failure

Verdict = Literal["like", "unlike", "ignore"]
"""An example shows the concept, other tissue, or something that is not tissue."""
Source = Literal["marked", "annotation", "archive"]
"""Who gave an example: the user, an annotation file, or a draw from the archive."""

EVEN_ODDS = 0.5
FEWEST_PATIENTS = 3
"""With fewer patients' examples, accuracy on other patients cannot be told."""
MEASURES = ("share", "area_mm2", "foci", "largest_focus_mm2")


@dataclass(frozen=True)
class Example:
    """A `place` on a slide, or else a picture at `mpp` that the archive keeps.

    Pictures of one `donor` come from one patient.
    """

    example_id: str
    verdict: Verdict
    source: Source = "marked"
    place: SlideRegion | None = None
    mpp: float | None = None
    donor: str | None = None


@dataclass(frozen=True)
class Concept(Noted):
    """`version` follows the examples and the threshold. `column` starts its columns' names."""

    name: str
    column: str
    colour: tuple[int, int, int]
    threshold: float
    version: str
    examples: tuple[Example, ...] = field(repr=False)
    can_undo: bool
    notes: tuple[str, ...] = ()

    def count(self, verdict: Verdict) -> int:
        """How many examples of that verdict were given, not drawn from the archive."""
        return sum(one.verdict == verdict and one.source != "archive" for one in self.examples)

    @property
    def drawn(self) -> int:
        """How many counter-examples were drawn from the archive."""
        return sum(one.source == "archive" for one in self.examples)


@dataclass(frozen=True)
class Taught(Noted):
    """The concepts that annotation files taught, and the files that could not be used."""

    concepts: tuple[Concept, ...]
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Accuracy:
    """How a concept does on patients who are left out of its teaching in turn.

    `found` is the share of their examples' area that it takes in, and `refused` the share of their
    counter-examples' that it leaves out. Both are None if there are too few `patients` to tell.
    `interval` holds the mean of the two with 95% confidence.
    """

    patients: int
    found: float | None = None
    refused: float | None = None
    interval: tuple[float, float] | None = None
    against_archive: bool = False
    by_slide: bool = False

    @property
    def text(self) -> str:
        """All of this in plain words."""
        who = "slide" if self.by_slide else "patient"
        if self.found is None or self.refused is None or self.interval is None:
            return (
                f"Its examples come from {self.patients} {who}{'s' * (self.patients != 1)}, too "
                f"few to tell how it does on others. Its measurements may be far off: give "
                f"examples and counter-examples from {FEWEST_PATIENTS} or more."
            )
        other = "tissue drawn from the archive" if self.against_archive else "the counter-examples"
        return (
            f"On {self.patients} {who}s left out in turn, it finds {self.found:.0%} of the "
            f"examples and refuses {self.refused:.0%} of {other}: "
            f"{(self.found + self.refused) / 2:.0%} right (95% interval {self.interval[0]:.0%} to "
            f"{self.interval[1]:.0%})."
            + " Some slides have no patient, so one patient may be on both sides."
            * self.by_slide
        )


@dataclass(frozen=True)
class Measurement:
    """How much of a concept one slide holds. Areas are None if the slide's scale is unknown.

    `share` is of the tissue, from 0 to 1, after the concept has competed with the others that it
    was `measured_with`. An `unfamiliar` slide is unlike all that the concept was taught on, so its
    figures are a guess. An `estimate` comes from stored vectors, not from the slide's pixels.
    """

    slide_id: str
    concept: str
    share: float
    area_mm2: float | None
    tissue_mm2: float | None
    foci: int
    largest_focus_mm2: float | None
    unfamiliar: bool
    version: str
    measured_with: tuple[str, ...] = ()
    estimate: bool = False
    out_of_date: bool = False

    @property
    def trusted(self) -> bool:
        """Whether it counts in filters, charts and patients' totals."""
        return not (self.unfamiliar or self.out_of_date)


@dataclass(frozen=True)
class MeasureReport(Noted):
    """Every slide's measurements. Only `measured` slides were new or out of date."""

    measurements: tuple[Measurement, ...]
    measured: int
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Overlay:
    """Scores from 0 to 1, and NaN on glass, over the `box`: level-0 left, top, width and height.

    On a measured slide, `counted` marks what its figures count, after any rivals took their part.
    """

    scores: Array = field(repr=False)
    box: tuple[float, float, float, float]
    estimate: bool
    counted: Array | None = field(default=None, repr=False)


@dataclass(frozen=True)
class PatientShare:
    """A concept over a patient's trusted slides. `slide_id` is the one with the greatest share."""

    patient: str
    share: float
    area_mm2: float | None
    foci: int
    largest_focus_mm2: float | None
    slides: int
    slide_id: str


@dataclass(frozen=True)
class Group:
    """The patients who have one `value` of a column: their mean share, and its 95% interval."""

    value: str | None
    patients: tuple[PatientShare, ...]
    mean: float
    interval: tuple[float, float] | None


Row = Mapping[str, object]

COLOURS = {
    "green": (0, 200, 83), "blue": (0, 145, 234), "amber": (255, 171, 0), "teal": (0, 191, 165),
    "red": (213, 0, 0), "navy": (48, 63, 159), "lime": (174, 234, 0), "orange": (255, 109, 0),
    "brown": (93, 64, 55), "cyan": (0, 229, 255),
}  # fmt: skip


def colour_at(place: int) -> tuple[int, int, int]:
    """A concept's colour. None is pink or purple, which would be lost on H&E."""
    return [*COLOURS.values()][place % len(COLOURS)]
