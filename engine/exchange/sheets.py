"""A table as rows of text, whatever file it came from, and the limits on its size."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.table_export import unguarded
from engine.limits import MAX_TABLE_ROWS

MAX_TABLE_MB = 256
MAX_TABLE_CELLS = 20_000_000
HEAD_ROWS = 50
"""The header is looked for among this many rows that are not blank."""
SAVE_AS = "Save it as .xlsx or as CSV UTF-8."

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\x1a]")
_TEXT_FORMULA = re.compile(r'="(.*)"')


@dataclass(frozen=True, slots=True)
class Line:
    """A row that is not blank, numbered as a spreadsheet or an editor shows it.

    `cells` ends at the last value, and `width` counts the blank cells after it too.
    """

    number: int
    cells: tuple[str, ...]
    width: int


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or a whole text file, whose `title` is then empty."""

    title: str
    lines: list[Line]


def tidy_lines(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Line]:
    """The numbered rows that hold anything."""
    for number, row in rows:
        cells = [_tidy(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Line(number, tuple(cells), len(row))


def _tidy(cell: str) -> str:
    """Drop what cannot be seen, and the wrappers by which exports keep a cell as text."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    cell = _INVISIBLE.sub("", cell).strip()
    wrapped = _TEXT_FORMULA.fullmatch(cell)
    return wrapped[1] if wrapped else unguarded(cell)


def check_size(path: Path, size: int) -> None:
    """Refuse a table of more than the largest size in bytes, packed or unpacked."""
    if size > MAX_TABLE_MB * 2**20:
        raise SlideScoutError(
            f"{path}: holds {size / 2**20:,.0f} MB, and a table may hold {MAX_TABLE_MB}. Split it."
        )


def check_extent(path: Path, rows: int, cells: int, spare: int = HEAD_ROWS) -> None:
    """Refuse a table of too many rows or cells. `spare` rows may be its title and header."""
    if rows > MAX_TABLE_ROWS + spare:
        raise SlideScoutError(f"{path}: has more than {MAX_TABLE_ROWS:,} rows. Split it.")
    if cells > MAX_TABLE_CELLS:
        raise SlideScoutError(
            f"{path}: has more than {MAX_TABLE_CELLS:,} cells. Keep only the label columns."
        )
