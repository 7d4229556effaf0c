"""HNSW segments, for small archives and for URICA's reference method."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.index.faiss_files import map_index, write_index
from engine.index.filtering import fetch_count, filter_afterwards
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked
from engine.index.rows import RowFile, scan_cost
from engine.index.segments import INDEX, Kind


@dataclass(frozen=True)
class GraphSettings:
    """FAISS's M, efConstruction and efSearch."""

    links: int
    build_breadth: int
    search_breadth: int


SETTINGS = {
    Kind.GRAPH: GraphSettings(links=16, build_breadth=48, search_breadth=256),
    Kind.PAPER_GRAPH: GraphSettings(links=32, build_breadth=200, search_breadth=128),
}
# One unit of efSearch takes about as long as scoring this many rows exactly.
STEP_COST = 180


def build_graph(rows: RowFile, kind: Kind) -> None:
    """Write the graph beside the rows."""
    faiss = load_faiss()
    settings = SETTINGS[kind]
    index = faiss.IndexHNSWFlat(rows.layout.width, settings.links, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction = settings.build_breadth
    index.hnsw.efSearch = settings.search_breadth
    # One call, since FAISS shuffles what it is given, and rows come sorted by slide.
    index.add(np.vstack(list(rows.blocks())))
    write_index(index, rows.path.with_suffix(INDEX))


class GraphSearcher:
    """Walks the graph, and scans exactly for the queries that a filter leaves short."""

    def __init__(self, rows: RowFile, kind: Kind) -> None:
        self._rows, self._kind = rows, kind
        self._index = map_index(rows.path.with_suffix(INDEX))

    def search(self, queries: Array, k: int, allowed: Array | None, quick: bool) -> Ranked:
        """The k best allowed rows. `quick` changes nothing: a narrower walk loses copies."""
        count = len(self._rows) if allowed is None else int(np.count_nonzero(allowed))
        reference = self._kind is Kind.PAPER_GRAPH and allowed is None
        breadth = max(SETTINGS[self._kind].search_breadth, fetch_count(k, allowed))
        # The fewer rows pass, the more queries end in a scan anyway.
        walk_cost = STEP_COST * breadth * len(queries) * len(self._rows) / count
        if not reference and 2 * scan_cost(count, len(queries)) < walk_cost:
            return self._rows.scan(queries, k, allowed)

        def walk(queries: Array, k: int) -> Ranked:
            settings = load_faiss().SearchParametersHNSW(efSearch=breadth)
            return self._rows.rescore(queries, self._index.search(queries, k, params=settings)[1])

        return filter_afterwards(walk, self._rows.scan, queries, k, allowed)
