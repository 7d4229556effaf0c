"""Writing and mapping FAISS files."""

from pathlib import Path
from typing import Any

from engine.files import replacing
from engine.index.isolation import load_faiss


def write_index(index: Any, path: Path) -> None:
    """Write through Python, so that any path works on Windows and a full disk is an OSError."""
    faiss = load_faiss()
    failures: list[OSError] = []
    with replacing(path) as partial, partial.open("wb") as file:

        def write(data: bytes) -> int:
            try:
                file.write(data)
            except OSError as error:
                failures.append(error)  # It cannot be raised through FAISS.
            return len(data)

        faiss.write_index(index, faiss.PyCallbackIOWriter(write))
        if failures:
            raise failures[0]


def map_index(path: Path) -> Any:
    """An index whose codes stay on disk until they are read."""
    faiss = load_faiss()
    try:
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
    except RuntimeError:
        # FAISS cannot map on every file system, nor open every path on Windows.
        with path.open("rb") as file:
            return faiss.read_index(faiss.PyCallbackIOReader(file.read))
