"""How a label table is read, and what it would do or has done."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.notes import Noted

COLUMN_ROLES = ("slide", "patient", "site", "hospital", "label", "mpp", "split")

Columns = Mapping[str, str]
"""The header that plays each of some roles. Empty text leaves a role unset."""


@dataclass(frozen=True)
class TablePreview(Noted):
    """A table's first `rows` of `row_count`, and the header that plays each role.

    It has `matched` so many of the `slides`. If it cannot be applied as it is, `problem` says why.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    row_count: int
    columns: Columns
    slides: int
    matched: int = 0
    problem: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class AppliedTable:
    """When a table was applied, in seconds since 1970, and on how many slides it can be undone."""

    applied_at: float
    slides: int


@dataclass(frozen=True)
class FormerValue:
    """One label column of a slide before a table changed it, with its `Provenance` then."""

    value: str | None = None
    source: str | None = None
    earlier: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableStep:
    """What each column of a slide was before a table changed it. None is a column never used."""

    applied_at: float
    before: Mapping[str, FormerValue | None]
