"""What an audit finds in a cohort."""

from dataclasses import dataclass
from typing import Literal

from engine.geometry import Region
from engine.notes import Noted

FindingKind = Literal["label_conflict", "split_leak", "same_tissue", "outlier"]
"""The gravest first."""
FindingState = Literal["open", "resolved", "dismissed"]
Evidence = Literal["pixels", "features", "file", "labels", "looks"]


@dataclass(frozen=True)
class Twins:
    """Two slides, in order of id, that show the same tissue. `overlap` is a share of the smaller.

    `regions` has the part that they share, as it lies on each, and `close_ups` the spot in which
    their detail was compared. Slides that were matched by their features have neither.
    """

    slides: tuple[str, ...]
    overlap: float
    regions: tuple[Region, ...] = ()
    close_ups: tuple[Region, ...] = ()


@dataclass(frozen=True)
class Outlier:
    """A slide unlike the others with its `label` in a `column`, and the label that it resembles."""

    slide_id: str
    column: str
    label: str
    resembles: str


@dataclass(frozen=True)
class AuditFinding:
    """Something to look into. Its `id` stays the same for as long as its facts do.

    `columns` are the label columns at fault. An outlier's `examples` are slides of its label, and
    of the one that it resembles. The last three fields are those of `Twins`.
    """

    id: str
    kind: FindingKind
    slides: tuple[str, ...]
    message: str
    evidence: Evidence
    columns: tuple[str, ...] = ()
    state: FindingState = "open"
    examples: tuple[str, ...] = ()
    overlap: float | None = None
    regions: tuple[Region, ...] = ()
    close_ups: tuple[Region, ...] = ()


@dataclass(frozen=True)
class AuditReport(Noted):
    """The open findings among so many `slides`, and `notes` on what could not be checked."""

    slides: int
    findings: tuple[AuditFinding, ...]
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """The result in one sentence."""
        count = len(self.findings)
        return (
            f"{count:,} open finding{'s' * (count != 1)} "
            f"in {self.slides:,} slide{'s' * (self.slides != 1)}."
        )


@dataclass(frozen=True)
class AuditStatus(Noted):
    """When an audit last ended, if one has, and how many slides none has compared.

    `notes` name the slides that no audit can compare, and count the labels that were not judged.
    """

    finished_at: float | None
    unchecked: int
    notes: tuple[str, ...] = ()
