"""An IVF segment's codes, cell by cell, in a file that FAISS's fast scan reads in place.

From a file of its own, FAISS copies such codes into every process, 44 MB a million rows, even when
asked to map them (`benchmarks/ivf_layout.py`). This layout is that of its on-disk lists: each
cell's codes, then its row numbers, padded to whole blocks. The size of each cell comes last.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.files import replacing
from engine.index.faiss_files import map_index
from engine.index.isolation import load_faiss
from engine.index.ranking import Ranked
from engine.index.segments import CODES, INDEX

BITS = 4
# The scan reads this many rows at a time, and needs each block aligned.
BLOCK_ROWS = 32
NUMBER = np.dtype("<i8")


def cells_of(index: Any) -> Iterator[tuple[Array, Array]]:
    """Each cell's row numbers and codes."""
    from faiss.contrib.inspect_tools import get_invlist

    return (get_invlist(index.invlists, cell) for cell in range(index.nlist))


def write_codes(path: Path, width: int, cells: Iterable[tuple[Array, Array]]) -> None:
    """Write each cell's row numbers and codes, which hold `width` values, two to a byte."""
    sizes = []
    with replacing(path) as partial, partial.open("wb") as file:
        for rows, codes in cells:
            sizes.append(len(rows))
            if len(rows):
                file.write(_interleaved(codes, width).tobytes())
                file.write(rows.astype(NUMBER).tobytes())
                file.write(bytes(NUMBER.itemsize * (_capacity(len(rows)) - len(rows))))
        file.write(np.array(sizes, NUMBER).tobytes())


def open_codes(segment: Path) -> Any:
    """The fast-scan index of the segment that has this file, with its codes attached."""
    faiss, path = load_faiss(), segment.with_suffix(CODES)
    index = map_index(segment.with_suffix(INDEX))
    data = np.memmap(path, np.uint8, "r")
    sizes = data[-index.nlist * NUMBER.itemsize :].view(NUMBER)
    lengths = _capacity(sizes) * (index.code_size + NUMBER.itemsize)
    if sizes.min() < 0 or lengths.sum() + sizes.nbytes != len(data):
        raise ValueError(f"{path} does not match its index")
    cells = list(zip(sizes.tolist(), (lengths.cumsum() - lengths).tolist(), strict=True))
    index.ntotal = int(sizes.sum())
    if hasattr(faiss, "OnDiskInvertedLists"):
        _map(index, path, len(data), cells)
    else:
        _copy(index, data, cells)  # FAISS has no on-disk lists on Windows.
    return index


def scan_codes(index: Any, queries: Array, cells: Ranked, count: int, selector: Any) -> Ranked:
    """The selected rows in each query's cells whose codes score best. A cell of -1 is none."""
    faiss = load_faiss()
    found, pointer = Ranked.empty(len(queries), count), faiss.swig_ptr
    # The Python wrapper of this call takes neither a filter nor a number of cells.
    index.search_preassigned_c(
        len(queries),
        pointer(queries),
        count,
        pointer(cells.rows),
        pointer(cells.scores),
        pointer(found.scores),
        pointer(found.rows),
        False,
        faiss.SearchParametersIVF(nprobe=cells.rows.shape[1], sel=selector),
    )
    return found


def _map(index: Any, path: Path, length: int, cells: list[tuple[int, int]]) -> None:
    faiss = load_faiss()
    lists = faiss.OnDiskInvertedLists(index.nlist, index.code_size, str(path))
    lists.read_only, lists.totsize, lists.prefetch_nthread = True, length, 0
    lists.lists.clear()
    for size, start in cells:
        cell = faiss.OnDiskOneList()
        cell.size, cell.capacity, cell.offset = size, _capacity(size), start
        lists.lists.push_back(cell)
    lists.do_mmap()
    lists.this.disown()
    index.replace_invlists(lists, True)


def _copy(index: Any, data: Array, cells: list[tuple[int, int]]) -> None:
    view = load_faiss().rev_swig_ptr
    for cell, (size, start) in enumerate(cells):
        if size:
            index.invlists.resize(cell, size)
            middle = start + _capacity(size) * index.code_size
            view(index.invlists.get_codes(cell), middle - start)[:] = data[start:middle]
            view(index.invlists.get_ids(cell), size)[:] = np.frombuffer(data, NUMBER, size, middle)


def _interleaved(codes: Array, width: int) -> Array:
    """Codes in the order that the scan wants, by way of a one-cell index."""
    faiss = load_faiss()
    plain = faiss.IndexIVFPQ(faiss.IndexFlatIP(width), width, 1, width, BITS)
    rows = np.zeros(len(codes), NUMBER)
    plain.invlists.add_entries(0, len(codes), faiss.swig_ptr(rows), faiss.swig_ptr(codes))
    packed = faiss.IndexIVFPQFastScan(plain, BLOCK_ROWS)
    length = _capacity(len(codes)) * codes.shape[1]
    return faiss.rev_swig_ptr(packed.invlists.get_codes(0), length).copy()


def _capacity(rows: Any) -> Any:
    return -(-rows // BLOCK_ROWS) * BLOCK_ROWS
