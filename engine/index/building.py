"""Writing one segment."""

import logging
import uuid
from collections.abc import Sequence
from pathlib import Path

from engine.errors import SlideScoutError
from engine.files import replacing
from engine.index.graph import build_graph
from engine.index.isolation import uses_faiss
from engine.index.ivf_build import build_ivf
from engine.index.rows import RowFile, RowLayout, read_records
from engine.index.segments import ROWS, Kind, SealedFile, Segment
from engine.index.shards import Loader, Shard
from engine.index.sketches import build_sketches

log = logging.getLogger(__name__)


def build_segment(
    folder: Path, shards: Sequence[Shard], load: Loader, kind: Kind
) -> Segment | None:
    """Index the shards that can be read, holding one in memory at a time; None if none can."""
    path = folder / f"{uuid.uuid4().hex}{ROWS}"
    counts: dict[str, int] = {}
    # Where the paper's method is the measure, rounding must not reorder its near ties.
    layout, value_bytes = None, 2 if kind is Kind.PAPER_GRAPH else 1
    with replacing(path) as partial, partial.open("wb") as file:
        for shard in shards:
            try:
                vectors, payload = load(shard.key)
            except SlideScoutError as error:
                log.warning("A slide was left out of the index: %s", error)
                continue
            counts[shard.key] = len(vectors)
            if len(vectors):
                layout = layout or RowLayout(vectors.shape[1], payload.shape[1], value_bytes)
                file.write(layout.pack(vectors, payload))
    if layout is None:
        return None
    if kind is not Kind.FLAT:
        _build_index(path, layout, kind)
    if kind is Kind.SKETCH:
        layout = _drop_vectors(path, layout)
    files = tuple(SealedFile.of(part) for part in sorted(folder.glob(f"{path.stem}.*")))
    return Segment(path.stem, kind, layout, tuple(counts), tuple(counts.values()), files)


@uses_faiss
def _build_index(path: Path, layout: RowLayout, kind: Kind) -> None:
    builders = {Kind.IVF: build_ivf, Kind.SKETCH: build_sketches, Kind.PAPER_GRAPH: build_graph}
    builders[kind](RowFile(path, layout))


def _drop_vectors(path: Path, layout: RowLayout) -> RowLayout:
    with replacing(path) as partial, partial.open("wb") as file:
        for records in read_records(path, layout):
            file.write(records["payload"].tobytes())
    return RowLayout(0, layout.payload_width)
