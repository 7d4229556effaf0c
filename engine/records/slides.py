"""What the archive knows about slides and their vectors."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Literal

from engine.naming import digest, folded, holds_word
from engine.notes import Noted
from engine.records.tables import TableStep

DATABASE_FILE = "archive.duckdb"
"""The file that holds these records. A folder that has it is an archive."""
DATABASE_COPY = "archive-copy.duckdb"

NAMED_COLUMNS = ("patient", "site", "hospital", "label")

ASSUMED_MPP = 0.5
"""A slide that states no scale is taken for a 20x scan."""

_FILE_ID_LENGTH, _SCENE_DIGITS = 32, 4

ScaleSource = Literal["file", "table", "option", "edited", "unknown"]


@dataclass(frozen=True)
class Provenance:
    """Where a slide has been, and how it came by its labels. The mappings are by label column.

    A `settled` value was put there on purpose, by an edit or by applying a table. `earlier` holds
    digests of the values that were replaced, and `conflicts` the values on which tables disagree. A
    slide that `replaced_another` at its path bears that one's name, which tells nothing of it. Its
    file has so many `scenes`, or 0 if they have not been counted, as in an archive of format 1.
    `undo` has a step for each table that changed it.
    """

    former_paths: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    replaced_another: bool = False
    scenes: int = 0
    settled: Mapping[str, Literal["edit", "table"]] = field(default_factory=dict)
    earlier: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    conflicts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    undo: tuple[TableStep, ...] = ()

    @property
    def other_paths(self) -> tuple[str, ...]:
        """Every path but its own by which the slide has been known."""
        return (*self.former_paths, *self.copies)


def scene_content_id(file_id: str, scene: int) -> str:
    """The content id of one of a file's several scenes."""
    return f"{file_id}{scene:0{_SCENE_DIGITS}x}"


def scene_slide_id(file_slide_id: str, scene: int) -> str:
    """The id of a scene, when another of the file has the file's own."""
    return f"{file_slide_id}-scene-{scene}"


class Labelled:
    """What a slide's record and its public form both know of its labels and its file."""

    slide_id: str
    content_id: str
    patient: str | None
    columns: Mapping[str, str]

    def value(self, column: str) -> str | None:
        """The slide's text in any label column, or None."""
        return getattr(self, column) if column in NAMED_COLUMNS else self.columns.get(column)

    @property
    def scene(self) -> int:
        """Which of its file's several scenes it is, from 1. It is 0 if it is the whole file."""
        digits = self.content_id[_FILE_ID_LENGTH:]
        return int(digits, 16) if len(digits) == _SCENE_DIGITS else 0

    @property
    def file_id(self) -> str:
        """The content id of its file, which the file's scenes share."""
        return self.content_id[:_FILE_ID_LENGTH] if self.scene else self.content_id

    @property
    def file_slide_id(self) -> str:
        """Its id without the number of its scene."""
        return re.sub(r"-scene-\d+(-\d+)?$", "", self.slide_id) if self.scene else self.slide_id

    @property
    def patient_or_id(self) -> str:
        """The name by which a user leaves this slide's patient out."""
        return self.patient or self.file_slide_id

    @property
    def patient_key(self) -> str:
        """Equal for slides of one patient. A file with no patient is a patient of its own."""
        return f"patient:{folded(self.patient)}" if self.patient else f"slide:{self.file_slide_id}"


@dataclass(frozen=True)
class SlideRecord(Labelled):
    """A slide as the catalog holds it: see `SlideInfo`.

    `path` is relative if the file is inside the archive.
    """

    slide_id: str
    path: str
    content_id: str
    has_pixels: bool = True
    width: int = 0
    height: int = 0
    origin: tuple[int, int] = (0, 0)
    mpp: float | None = None
    mpp_source: ScaleSource = "unknown"
    patient: str | None = None
    site: str | None = None
    hospital: str | None = None
    label: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    generated: bool = False
    warnings: tuple[str, ...] = ()
    file_stamp: str = ""
    provenance: Provenance = Provenance()

    def once_had(self, column: str, value: str) -> bool:
        """Whether that value of a label column has been replaced."""
        return digest(value) in self.provenance.earlier.get(column, ())

    @property
    def disputes(self) -> tuple[str, ...]:
        """A note on each label on which tables disagree."""
        return tuple(
            f"Tables give this slide's {column} as {' and as '.join(map(repr, values))}. "
            "Enter the right one."
            for column, values in self.provenance.conflicts.items()
        )

    @property
    def cautions(self) -> tuple[str, ...]:
        """What the user should look into: faults of the file, and labels in dispute."""
        return (*self.warnings, *self.disputes)


def mentions(text: str, slides: Iterable[SlideRecord]) -> bool:
    """Whether free text holds the id, patient or file name of any of the slides, as a word."""
    text = folded(text)
    for slide in slides:
        files = (PureWindowsPath(path).name for path in (slide.path, *slide.provenance.other_paths))
        for name in filter(None, map(folded, (slide.slide_id, slide.patient, *files))):
            # Long names are shortened in notes.
            if name[:40] in text if len(name) > 40 else holds_word(text, name):
                return True
    return False


@dataclass(frozen=True)
class SlideInfo(Labelled):
    """A slide as scripts see it. `mpp` is µm per level-0 pixel, or None if unknown.

    A slide imported as features has no pixels, and `path` is then its feature file. `columns`
    holds every label column beyond the named four. `content_id` identifies the file's content and
    the `scene` in it, and `origin` is the corner of the scanned area in level-0 pixels, from which
    QuPath counts.
    """

    slide_id: str
    path: Path
    has_pixels: bool
    width: int
    height: int
    mpp: float | None
    patient: str | None
    site: str | None
    hospital: str | None
    label: str | None
    columns: Mapping[str, str]
    generated: bool
    warnings: tuple[str, ...]
    content_id: str
    origin: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class SlideLabels:
    """New values for one slide: None leaves a value as it is, and empty text clears it."""

    patient: str | None = None
    site: str | None = None
    hospital: str | None = None
    label: str | None = None
    mpp: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


def stated_values(labels: SlideLabels) -> dict[str, str]:
    """The values that `labels` gives, by label column. The scale is not among them."""
    named = {column: getattr(labels, column) for column in NAMED_COLUMNS}
    return {name: text for name, text in named.items() if text is not None} | {**labels.columns}


def labels_in(column: str, value: str) -> SlideLabels:
    """A new value for any one label column."""
    if column in NAMED_COLUMNS:
        return SlideLabels(**{column: value})  # type: ignore[arg-type]
    return SlideLabels(columns={column: value})


@dataclass(frozen=True)
class FileResult:
    """What became of one input file, or of one scene. A blank one's `picture` is a JPEG's path."""

    path: str
    slide_id: str | None
    status: Literal["indexed", "unchanged", "failed"]
    anchors: int = 0
    error: str | None = None
    warnings: tuple[str, ...] = ()
    picture: str | None = None


@dataclass(frozen=True)
class IndexReport(Noted):
    """A result for each input file, and `notes` on the run, such as unmatched table rows."""

    files: tuple[FileResult, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failure:
    """A file that could not be added, until a later run succeeds. A blank one has a `picture`."""

    path: str
    error: str
    picture: str | None = None


def spellings(values: Iterable[str | None]) -> dict[str, str]:
    """The commonest spelling of each value, by its folded form."""
    counts = Counter(sorted(value.strip() for value in values if value))
    return {folded(value): value for value, _ in reversed(counts.most_common())}
