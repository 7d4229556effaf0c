"""FAISS on an NVIDIA card. Nothing from the card is trusted until it agrees with exact search.

No search waits for the card: it is tried, and segments are copied to it, in the background.
"""

import atexit
import json
import logging
import math
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from engine.arrays import Array
from engine.hardware import Trial, accelerators_allowed
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked, recall
from engine.index.rows import RowFile
from engine.processes import start_module

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_K = 2048
MAX_FLAT_ROWS = 1 << 21
# All copies together; the rest of the card is the encoder's.
MAX_BYTES = 8 << 30
CHECKED_K = 10
MIN_RECALL = 0.9
PROBE_ROWS = 4096
TRIAL_SECONDS = 120


class GraphicsCard:
    """The first GPU, from when it passes its trials until it fails or gives a wrong answer."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self.copies: weakref.WeakSet[GpuCopy] = weakref.WeakSet()
        self.checked_exact_search = False
        self.closing = False
        self._tried = self._found = False
        self._resources: Any = None
        self._lock = threading.Lock()  # FAISS's GPU resources are not thread-safe.
        self._chores: deque[Callable[[Any], None]] = deque()
        self._background: threading.Thread | None = None
        self._arranging = threading.Lock()
        self._child: subprocess.Popen[str] | None = None

    @property
    def possible(self) -> bool:
        """Whether nothing known so far rules the card out. This never touches the driver."""
        ruled_out = self.failure is not None or (self._tried and not self._found)
        built_for_it = hasattr(load_faiss(), "StandardGpuResources")
        return accelerators_allowed() and built_for_it and not ruled_out

    @property
    def usable(self) -> bool:
        """Wait for the background, and tell whether there is a card that has not failed."""
        if self.possible:
            self.later().join()
        return self.possible

    def attempt(self, work: Callable[[Any], T]) -> T | None:
        """Run `work` with the card's resources; None means that the CPU must do it."""
        if not self.possible or self._background:
            return None
        if not self._tried:
            self.later()
            return None
        return self._run(work)

    def later(self, *chores: Callable[[Any], None]) -> threading.Thread:
        """Have a thread try the card, if that is not done, and then run these as `attempt` does."""
        with self._arranging:
            self._chores += chores
            if self._background is None:
                self._background = threading.Thread(target=self._do_chores, daemon=True)
                self._background.start()
            return self._background

    def run_trials(self, rows: int) -> list[Trial]:
        """Try each kind of search, in a child: on a broken driver, FAISS aborts its process.

        There are no trials without a card.
        """
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self._arranging:
            if self.closing:
                return []
            child = start_module("engine.index.gpu_trials", str(rows), errors="replace", **pipes)
            self._child = child
        with child:
            try:
                printed, complaints = child.communicate(timeout=TRIAL_SECONDS)
            except subprocess.TimeoutExpired:
                raise RuntimeError(f"it did not answer in {TRIAL_SECONDS} s") from None
            finally:
                child.kill()
        if child.returncode:
            raise RuntimeError(_last_line(complaints) or f"exit status {child.returncode}")
        try:
            return [Trial(**fields) for fields in json.loads(_last_line(printed))]
        except (ValueError, TypeError):
            raise RuntimeError(f"its trial ended with {_last_line(printed)!r}") from None

    def close(self) -> None:
        """Stop the background, so that the process does not end in the middle of a copy."""
        with self._arranging:
            self.closing, background = True, self._background
            if self._child:
                self._child.kill()
        if background:
            background.join()

    def _do_chores(self) -> None:
        if not self._tried:
            self._try()
        while True:
            with self._arranging:
                if not self._chores:
                    self._background = None
                    return
                chore = self._chores.popleft()
            if self.possible and not self.closing:
                self._run(chore)

    def _try(self) -> None:
        try:
            trials = self.run_trials(PROBE_ROWS)
            self._found = bool(trials)
            for trial in trials:
                _require(trial.agreement)
        except (OSError, RuntimeError) as error:
            self._give_way(str(error), for_good=True)
        self._tried = True

    def _run(self, work: Callable[[Any], T]) -> T | None:
        with self._lock:
            try:
                if self._resources is None:
                    self._resources = load_faiss().StandardGpuResources()
                return work(self._resources)
            except Exception as error:  # FAISS's wrappers assert, and the CPU can always answer.
                cause = " ".join(str(error).split()) or type(error).__name__
                # A full card may have room later, and a merge may delete a segment's file.
                passing = isinstance(error, MemoryError | OSError) or "alloc" in cause.lower()
                self._give_way(cause, for_good=not passing)
                return None

    def _give_way(self, cause: str, *, for_good: bool) -> None:
        if for_good:
            self.failure = cause
        if not self.closing:
            log.warning("FAISS could not use the GPU (%s). The CPU is used instead.", cause)


CARD = GraphicsCard()
atexit.register(CARD.close)


def require_agreement(found: Ranked, exact: Ranked) -> None:
    """Raise as FAISS would if rows from the card, scored on the CPU, are not the best."""
    _require(recall(found, exact, tolerance=1e-3))


def _require(share: float) -> None:
    if share < MIN_RECALL:
        raise RuntimeError(f"it found {share:.0%} of the rows that exact search finds")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


class GpuCopy:
    """A segment's vectors on the card in half precision: flat if few, otherwise in IVF cells."""

    def __init__(self, rows: RowFile, centres: Array | None) -> None:
        self.size = len(rows) * (2 * rows.layout.width + 8)
        self._rows = rows
        self._centres = centres if len(rows) > MAX_FLAT_ROWS else None
        self._index: Any = None

    @property
    def ready(self) -> bool:
        """Whether searches should go to the card."""
        return self._index is not None and CARD.failure is None

    def fill(self, resources: Any) -> None:
        """Copy and check the vectors, if there is room."""
        rows = self._rows
        if self.size + sum(other.size for other in CARD.copies) > MAX_BYTES:
            return
        index = empty_index(resources, rows.layout.width, self._centres)
        for vectors in rows.blocks():
            if CARD.closing:
                return
            index.add(vectors)
        queries = rows.sample_queries()
        require_agreement(self._search(index, queries, CHECKED_K), rows.scan(queries, CHECKED_K))
        self._index = index
        CARD.copies.add(self)

    def search(self, queries: Array, k: int) -> Ranked:
        """The k best rows, unfiltered; none at all if the card cannot answer, or not yet."""
        found = None
        if self.ready and k <= MAX_K:
            found = CARD.attempt(lambda _: self._search(self._index, queries, k))
        return found or Ranked.empty(len(queries), k)

    def _search(self, index: Any, queries: Array, k: int) -> Ranked:
        candidates = index.search(queries, k)[1]
        if candidates.max() >= len(self._rows):
            raise RuntimeError("it returned rows that do not exist")
        return self._rows.rescore(queries, candidates)


def copy_to_card(rows: RowFile, centres: Array | None) -> GpuCopy | None:
    """Start to copy a segment, unless it is known that there is no card."""
    if not CARD.possible:
        return None
    copy = GpuCopy(rows, centres)
    CARD.later(copy.fill)
    return copy


def empty_index(resources: Any, width: int, centres: Array | None) -> Any:
    """An index on the card: flat, or with a cell round each of the `centres`."""
    faiss = load_faiss()
    options = faiss.GpuClonerOptions()
    options.useFloat16 = True
    index = faiss.IndexFlatIP(width) if centres is None else _empty_ivf(centres)
    return faiss.index_cpu_to_gpu(resources, 0, index, options)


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
