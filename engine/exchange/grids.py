"""CSV, TSV and xlsx files as rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from engine.errors import SlideScoutError
from engine.exchange.headers import header_score
from engine.limits import MAX_TABLE_ROWS

MAX_TABLE_MB = 256
MAX_TABLE_CELLS = 20_000_000
HEAD_ROWS = 50
"""The header is looked for among this many rows that are not blank."""

_SEPARATORS = "\t;|,"
_SAVE_AS = "Save it as .xlsx or as CSV UTF-8."
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\x1a]")
_TEXT_FORMULA = re.compile(r'="(.*)"')
_PLAIN_NUMBER_FORMAT = re.compile(r"(0+)(?:\.(0+))?")


@dataclass(frozen=True, slots=True)
class Line:
    """A row that is not blank, numbered as a spreadsheet or an editor shows it."""

    number: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or a whole text file, whose `title` is then empty."""

    title: str
    lines: list[Line]


def read_sheets(path: Path) -> list[Sheet]:
    """Every visible sheet of a table, whose kind is told from its content."""
    try:
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise SlideScoutError(f"{path}: {error.strerror}. Give the path of a table.") from error
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(path, content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise SlideScoutError(f"{path}: an old .xls workbook, or one with a password. {_SAVE_AS}")
    return [_read_text(path, content)]


def _read_text(path: Path, content: bytes) -> Sheet:
    text = _decode(path, content)
    if max(text.count("\n"), text.count("\r")) > MAX_TABLE_ROWS + HEAD_ROWS:
        raise too_many_rows(path)
    separator = max(_SEPARATORS, key=lambda candidate: _separator_fit(text[:200_000], candidate))
    if text.count(separator) > MAX_TABLE_CELLS:
        raise _too_many_cells(path)
    return Sheet("", list(_lines(_text_rows(path, text, separator))))


def _decode(path: Path, content: bytes) -> str:
    readings = from_bytes(content, preemptive_behaviour=False)
    best = readings.best()
    if best is None or "\0" in str(best):
        raise SlideScoutError(f"{path}: not a text table or a workbook. {_SAVE_AS}")
    return str(best)


def _separator_fit(text: str, separator: str) -> tuple[int, int]:
    """How good a header the separator gives, and how many rows it cuts to one width."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(islice(filter(any, reader), HEAD_ROWS))
    except csv.Error:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(map(header_score, rows), default=0), max(widths.values(), default=0)


def _text_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise SlideScoutError(
            f"{path}, row {number}: a quotation mark is misplaced or never closed ({error}). "
            "Mend that row."
        ) from error


def _read_workbook(path: Path, content: bytes) -> list[Sheet]:
    import openpyxl  # Slow to import, and most tables are text.

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as package:
            _check_size(path, sum(part.file_size for part in package.infolist()))
        # openpyxl warns of styles and extensions that it drops, none of which hold values.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return [
                Sheet(sheet.title, list(_lines(_worksheet_rows(path, sheet))))
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
            ]
    except SlideScoutError:
        raise
    except Exception as error:  # A damaged workbook fails in zip, XML or openpyxl, in any way.
        raise SlideScoutError(f"{path}: damaged, or not an .xlsx workbook. {_SAVE_AS}") from error


def _worksheet_rows(path: Path, sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # The size that a sheet claims is often wrong.
    cell_count = 0
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        cell_count += len(cells)
        if cell_count > MAX_TABLE_CELLS:
            raise _too_many_cells(path)
        if number > 2 * MAX_TABLE_ROWS:
            raise too_many_rows(path)
        yield number, [_shown_text(cell) for cell in cells]


def _shown_text(cell: Any) -> str:
    """A cell as Excel shows it: the number 7 in the format `000` is the id `007`."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if not isinstance(value, int | float):
        return str(value)
    if shape := _PLAIN_NUMBER_FORMAT.fullmatch(cell.number_format):
        padded = f"{value:0{len(shape[0])}.{len(shape[2] or '')}f}"
        if float(padded) == value:
            return padded
    return str(int(value)) if value == int(value) else f"{value:.15g}"


def _lines(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Line]:
    for number, row in rows:
        cells = [_tidy(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Line(number, tuple(cells))


def _tidy(cell: str) -> str:
    """Drop what cannot be seen, and unwrap `="007"`, by which exports keep leading zeros."""
    cell = _INVISIBLE.sub("", cell).replace("\xa0", " ").strip()
    wrapped = _TEXT_FORMULA.fullmatch(cell)
    return wrapped[1] if wrapped else cell


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_MB * 2**20:
        raise SlideScoutError(
            f"{path}: holds {size / 2**20:,.0f} MB, and a table may hold {MAX_TABLE_MB}. Split it."
        )


def too_many_rows(path: Path) -> SlideScoutError:
    """The refusal of a table past the row limit."""
    return SlideScoutError(f"{path}: has more than {MAX_TABLE_ROWS:,} rows. Split it.")


def _too_many_cells(path: Path) -> SlideScoutError:
    return SlideScoutError(
        f"{path}: has more than {MAX_TABLE_CELLS:,} cells. Keep only the label columns."
    )
