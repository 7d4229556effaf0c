"""Lists of hits that are kept or taken out, and how they are to be written."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal

from engine.notes import Noted
from engine.records.regions import Hit, RegionOptions, SlideRegion

EXPORT_KINDS = {
    "csv": "text/csv",
    "html": "text/html",
    "zip": "application/zip",
    "png": "image/png",
}
"""The suffix and media type of a table, a hand-out, outlines for QuPath and a figure."""
MOST_PANELS = 120
"""A figure of more would be too large for most programs to open."""
BY_COLLECTION = "collection"
"""In place of a label column, this makes each collection's name the class of its tiles."""
MOST_COLLECTED = 5000
MOST_ZIPPED_PIXELS = 300_000_000
"""A zip of tiles is made in memory. This is room for a full collection at 224 px."""
TILE_SIDES = (16, 4096)


@dataclass(frozen=True)
class ShownQuery:
    """A query as a JPEG. The image as given was of `size` (width, height), at `mpp` if known."""

    jpeg: bytes = field(repr=False)
    size: tuple[int, int]
    mpp: float | None = None
    source: SlideRegion | None = None


@dataclass(frozen=True)
class HitList:
    """Hits in order, with what led to them. `name` is the query's, concept's or collection's.

    `remarks` holds the user's note on each hit, or is empty. `pictured` says, of each example
    that was an image and so is not in `options`, whether it was liked.
    """

    name: str
    hits: tuple[Hit, ...]
    kind: Literal["search", "concept", "collection"] = "search"
    options: RegionOptions | None = None
    embedding_set: str | None = None
    query: ShownQuery | None = None
    remarks: tuple[str, ...] = ()
    pictured: tuple[bool, ...] = ()

    def remark(self, rank: int) -> str:
        """The note on the hit of that rank, counted from 1."""
        return self.remarks[rank - 1] if self.remarks else ""

    def among(self, slide_ids: Container[str]) -> "HitList":
        """The list without what it shows of other slides, such as those removed since."""
        kept = [hit.slide_id in slide_ids for hit in self.hits]
        source = self.query and self.query.source
        return replace(
            self,
            hits=tuple(compress(self.hits, kept)),
            remarks=tuple(compress(self.remarks, kept)),
            query=None if source and source.slide_id not in slide_ids else self.query,
        )

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each hit, and the columns of an exported table."""
        return self.hits[0]._link()[0].frame(self)

    def _repr_html_(self) -> str | None:
        return self.hits[0]._link()[0].gallery(self) if self.hits else None


@dataclass(frozen=True)
class TileReport(Noted):
    """How many tiles were `written`, how many hits `failed`, and the `total` in the folder."""

    written: int
    failed: int
    total: int
    notes: tuple[str, ...] = ()
