"""FAISS on an NVIDIA card. Nothing from the card is trusted until it agrees with exact search."""

import logging
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from engine.arrays import Array
from engine.hardware import accelerators_allowed
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked, recall
from engine.index.rows import RowFile

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_K = 2048
MAX_FLAT_ROWS = 1 << 21
# All copies together; the rest of the card is the encoder's.
MAX_BYTES = 8 << 30
CHECKED_K = 10
MIN_RECALL = 0.9


class GraphicsCard:
    """The first GPU, until it fails or gives a wrong answer."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self.copies: weakref.WeakSet[GpuCopy] = weakref.WeakSet()
        self.checked_exact_search = False
        self._resources: Any = None
        self._lock = threading.Lock()  # FAISS's GPU resources are not thread-safe.

    @property
    def usable(self) -> bool:
        """Whether there is a card that FAISS can use, and it has not failed."""
        return accelerators_allowed() and self.failure is None and load_faiss().get_num_gpus() > 0

    def attempt(self, work: Callable[[Any], T]) -> T | None:
        """Run `work` with the card's resources; None means that the CPU must do it."""
        faiss = load_faiss()
        if not self.usable:
            return None
        with self._lock:
            try:
                if self._resources is None:
                    self._resources = faiss.StandardGpuResources()
                return work(self._resources)
            except (RuntimeError, MemoryError) as error:
                cause = " ".join(str(error).split()) or "out of memory"
                # A full card may have room later, for something smaller.
                if not isinstance(error, MemoryError) and "alloc" not in cause.lower():
                    self.failure = cause
                log.warning("FAISS could not use the GPU (%s). The CPU is used instead.", cause)
                return None


CARD = GraphicsCard()


def require_agreement(found: Ranked, exact: Ranked) -> None:
    """Raise as FAISS would if rows from the card, scored on the CPU, are not the best."""
    share = recall(found, exact, tolerance=1e-3)
    if share < MIN_RECALL:
        raise RuntimeError(f"it found {share:.0%} of the rows that exact search finds")


class GpuCopy:
    """A segment's vectors on the card in half precision: flat if few, otherwise in IVF cells."""

    def __init__(self, resources: Any, rows: RowFile, centres: Array | None) -> None:
        faiss = load_faiss()
        self.size = _size_on_card(rows)
        self._rows = rows
        options = faiss.GpuClonerOptions()
        options.useFloat16 = True
        if centres is None or len(rows) <= MAX_FLAT_ROWS:
            empty = faiss.IndexFlatIP(rows.layout.width)
        else:
            empty = _empty_ivf(centres)
        self._index = faiss.index_cpu_to_gpu(resources, 0, empty, options)
        for vectors in rows.blocks():
            self._index.add(vectors)
        queries = rows.sample_queries()
        require_agreement(self._search(queries, CHECKED_K), rows.scan(queries, CHECKED_K))

    def search(self, queries: Array, k: int) -> Ranked:
        """The k best rows, unfiltered; none at all if the card cannot answer."""
        found = CARD.attempt(lambda _: self._search(queries, k)) if k <= MAX_K else None
        return found or Ranked.empty(len(queries), k)

    def _search(self, queries: Array, k: int) -> Ranked:
        candidates = self._index.search(queries, k)[1]
        if candidates.max() >= len(self._rows):
            raise RuntimeError("it returned rows that do not exist")
        return self._rows.rescore(queries, candidates)


def copy_to_card(rows: RowFile, centres: Array | None) -> GpuCopy | None:
    """A checked copy of a segment, if there is a card and room on it."""

    def copy(resources: Any) -> GpuCopy | None:
        if _size_on_card(rows) + sum(other.size for other in CARD.copies) > MAX_BYTES:
            return None
        made = GpuCopy(resources, rows, centres)
        CARD.copies.add(made)
        return made

    return CARD.attempt(copy)


def _size_on_card(rows: RowFile) -> int:
    return len(rows) * (2 * rows.layout.width + 8)


def _empty_ivf(centres: Array) -> Any:
    faiss = load_faiss()
    count, width = centres.shape
    quantizer = faiss.IndexFlatIP(width)
    quantizer.add(centres)
    index = faiss.IndexIVFScalarQuantizer(
        quantizer, width, count, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT, False
    )
    index.train(centres)
    # The card is quick enough to open, for every query, as many cells as a hard one needs.
    index.nprobe = min(count, round(8 * math.sqrt(count)))
    return index
