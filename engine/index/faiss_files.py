"""Writing and mapping FAISS files."""

from pathlib import Path
from typing import Any

from engine.files import replacing
from engine.index.isolation import load_faiss


def write_index(index: Any, path: Path) -> None:
    """Write through Python, so that any path works on Windows and a full disk is an OSError."""
    with replacing(path) as partial:
        partial.write_bytes(load_faiss().serialize_index(index))


def map_index(path: Path) -> Any:
    """An index whose codes stay on disk until they are read."""
    faiss = load_faiss()
    try:
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
    except RuntimeError:
        # FAISS cannot map on every file system, nor open every path on Windows.
        with path.open("rb") as file:
            return faiss.read_index(faiss.PyCallbackIOReader(file.read))
