"""What an index holds and where FAISS runs, for `doctor` and the dashboard."""

from dataclasses import dataclass

from engine.index import gpu
from engine.index.isolation import is_isolated, load_faiss, uses_faiss


@dataclass(frozen=True)
class IndexSummary:
    """The state of one index."""

    kinds: tuple[str, ...]
    """The kinds of segment in use; none while all search is exact."""
    segments: int
    indexed_rows: int
    loose_rows: int
    """Rows in no segment, which are searched exactly."""
    disk_bytes: int

    def __str__(self) -> str:
        rows = f"{self.indexed_rows + self.loose_rows:,} vectors"
        if not self.segments:
            return f"{rows}, searched exactly"
        return f"{rows}, {' and '.join(self.kinds)} index of {self.disk_bytes / 1e6:,.0f} MB"


def describe_faiss() -> str:
    """One line: FAISS's version, and the device and process that it searches in."""
    return _version_and_device() + (", in a process of its own" if is_isolated() else "")


@uses_faiss
def _version_and_device() -> str:
    if gpu.CARD.usable:
        device = "the GPU"
    elif gpu.CARD.failure:
        device = f"the CPU (the GPU failed: {gpu.CARD.failure})"
    else:
        device = "the CPU"
    return f"FAISS {load_faiss().__version__} on {device}"
