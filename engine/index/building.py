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
from engine.index.rows import RowFile, RowLayout
from engine.index.segments import ROWS, Kind, SealedFile, Segment
from engine.index.shards import Loader, Shard

log = logging.getLogger(__name__)


def build_segment(
    folder: Path, shards: Sequence[Shard], load: Loader, kind: Kind
) -> Segment | None:
    """Index the shards that can be read, holding one in memory at a time; None if none can."""
    path = folder / f"{uuid.uuid4().hex}{ROWS}"
    counts: dict[str, int] = {}
    layout = None
    with replacing(path) as partial, partial.open("wb") as file:
        for shard in shards:
            try:
                vectors, payload = load(shard.key)
            except SlideScoutError as error:
                log.warning("A slide was left out of the index: %s", error)
                continue
            counts[shard.key] = len(vectors)
            if len(vectors):
                layout = layout or RowLayout(vectors.shape[1], payload.shape[1])
                file.write(layout.pack(vectors, payload))
    if layout is None:
        return None
    _build_index(path, layout, kind)
    files = tuple(SealedFile.of(part) for part in sorted(folder.glob(f"{path.stem}.*")))
    return Segment(path.stem, kind, layout, tuple(counts), tuple(counts.values()), files)


@uses_faiss
def _build_index(path: Path, layout: RowLayout, kind: Kind) -> None:
    rows = RowFile(path, layout)
    if kind is Kind.IVF:
        build_ivf(rows)
    else:
        build_graph(rows, kind)
