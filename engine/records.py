"""What the archive knows about slides and their vectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from engine.naming import folded

DATABASE_FILE = "archive.duckdb"
"""The file that holds these records. A folder that has it is an archive."""

NAMED_COLUMNS = ("patient", "site", "hospital", "label")

ScaleSource = Literal["file", "table", "option", "edited", "unknown"]
Method = Literal["dense", "urica", "patches", "imported"]
REGION_METHODS = ("dense", "urica")


@dataclass(frozen=True)
class SlideRecord:
    """A slide as the catalog holds it: see `SlideInfo`.

    `path` is relative if the file is inside the archive. `origin` is the corner of the scanned
    area in level-0 pixels, from which QuPath counts.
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

    def value(self, column: str) -> str | None:
        """The slide's text in any label column, or None."""
        return getattr(self, column) if column in NAMED_COLUMNS else self.columns.get(column)

    @property
    def patient_or_id(self) -> str:
        """The name by which a user leaves this slide's patient out."""
        return self.patient or self.slide_id

    @property
    def patient_key(self) -> str:
        """Equal for slides of one patient. A slide with no patient is a patient of its own."""
        return f"patient:{folded(self.patient)}" if self.patient else f"slide:{self.slide_id}"


@dataclass(frozen=True)
class SlideInfo:
    """A slide as scripts see it. `mpp` is µm per level-0 pixel, or None if unknown.

    A slide imported as features has no pixels, and `path` is then its feature file. `columns`
    holds every label column beyond the named four.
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


@dataclass(frozen=True, kw_only=True)
class SlideLabels:
    """New values for one slide: None leaves a value as it is, and empty text clears it."""

    patient: str | None = None
    site: str | None = None
    hospital: str | None = None
    label: str | None = None
    mpp: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


def labels_in(column: str, value: str) -> SlideLabels:
    """A new value for any one label column."""
    if column in NAMED_COLUMNS:
        return SlideLabels(**{column: value})  # type: ignore[arg-type]
    return SlideLabels(columns={column: value})


@dataclass(frozen=True)
class EmbeddingSet:
    """Vectors that may be compared with each other, and how they were made.

    `mpp` is the finest scale encoded and `stride` the spacing of vectors in pixels at that scale.
    `selector` names the patch selection of a `patches` set. `projection` names the set's current
    projection file, fitted on `fitted_on` anchors. A `frozen` set, which only release 1 made,
    kept nothing to fit it on again.
    """

    name: str
    method: Method
    encoder: str
    weights: str | None = None
    mpp: float = 2.0
    stride: int = 60
    selector: str | None = None
    projection: str | None = None
    fitted_on: int = 0
    frozen: bool = False

    @property
    def weights_path(self) -> Path | None:
        """The encoder's weights file, if they do not come from the model hub."""
        return Path(self.weights) if self.weights else None


@dataclass(frozen=True)
class Member:
    """A slide's place in an embedding set: `key` names its files.

    `mpp` is the slide's scale when it was encoded, or None if that was unknown.
    """

    slide_id: str
    key: str
    count: int
    keypoints: int = 0
    mpp: float | None = None


@dataclass(frozen=True)
class FileResult:
    """What became of one input file."""

    path: str
    slide_id: str | None
    status: Literal["indexed", "unchanged", "failed"]
    anchors: int = 0
    error: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class IndexReport:
    """A result for each input file, and `notes` on the run, such as unmatched table rows."""

    files: tuple[FileResult, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failure:
    """A file that could not be added, until a later run succeeds."""

    path: str
    error: str
