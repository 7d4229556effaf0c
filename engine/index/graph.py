"""HNSW segments, for URICA's reference method."""

import numpy as np

from engine.arrays import Array
from engine.index.faiss_files import map_index, write_index
from engine.index.filtering import RowFilter, fetch_count, filter_afterwards
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked
from engine.index.rows import RowFile, scan_cost
from engine.index.segments import INDEX

# The paper's M, efConstruction and efSearch.
LINKS, BUILD_BREADTH, SEARCH_BREADTH = 32, 200, 128
# One unit of efSearch takes about as long as scoring this many rows exactly.
STEP_COST = 180


def build_graph(rows: RowFile) -> None:
    """Write the graph beside the rows."""
    faiss = load_faiss()
    index = faiss.IndexHNSWFlat(rows.layout.width, LINKS, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = BUILD_BREADTH, SEARCH_BREADTH
    # One call, since FAISS shuffles what it is given, and rows come sorted by slide.
    index.add(np.vstack(list(rows.blocks())))
    write_index(index, rows.path.with_suffix(INDEX))


class GraphSearcher:
    """Walks the graph, and scans exactly for the queries that a filter leaves short."""

    def __init__(self, rows: RowFile) -> None:
        self._rows = rows
        self._index = map_index(rows.path.with_suffix(INDEX))

    def search(self, queries: Array, k: int, allowed: RowFilter) -> Ranked:
        """The k best allowed rows."""
        breadth = max(SEARCH_BREADTH, fetch_count(k, allowed))

        def walk(queries: Array, k: int) -> Ranked:
            settings = load_faiss().SearchParametersHNSW(efSearch=breadth)
            return self._rows.rescore(queries, self._index.search(queries, k, params=settings)[1])

        def scan(queries: Array) -> Ranked:
            return self._rows.scan(queries, k, allowed.rows())

        # The fewer rows pass, the more queries end in a scan anyway.
        walk_cost = STEP_COST * breadth * len(queries) * len(self._rows) / allowed.passing
        if not allowed.passes_all and 2 * scan_cost(allowed.passing, len(queries)) < walk_cost:
            return scan(queries)
        return filter_afterwards(walk, scan, queries, k, allowed)
