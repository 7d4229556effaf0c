"""Excel workbooks, old and new, as rows of text."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl
import xlrd
from openpyxl.utils import column_index_from_string

from engine.errors import SlideScoutError
from engine.exchange.sheets import SAVE_AS, Sheet, check_extent, check_size, tidy_lines

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_PLAIN_NUMBER_FORMAT = re.compile(r"(0+)(?:\.(0+))?")

Merge = tuple[int, int, int]
"""A merged cell's column, from 0, and its first and last rows, from 1."""


def read_workbook(path: Path, content: bytes) -> list[Sheet]:
    """The visible sheets of an xlsx or xls file, each cell as Excel shows it."""
    try:
        return [*(_xlsx_sheets if content.startswith(b"PK") else _xls_sheets)(path, content)]
    except SlideScoutError:
        raise
    except Exception as error:  # Damage fails in zip, XML or either library, in any way.
        raise SlideScoutError(
            f"{path}: is damaged, has a password or is not Excel's. {SAVE_AS}"
        ) from error


def _xlsx_sheets(path: Path, content: bytes) -> Iterator[Sheet]:
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        check_size(path, sum(part.file_size for part in package.infolist()))
    # openpyxl warns of styles and extensions that it drops, none of which hold values.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in (one for one in book.worksheets if one.sheet_state == "visible"):
            # The streaming reader tells neither the true size nor merged cells, but the XML does.
            with sheet._get_source() as source:
                markup = source.read()
            check_extent(path, markup.count(b"</row>"), 0)
            merges = [
                (column_index_from_string(letters.decode()) - 1, int(first), int(last))
                for letters, first, last in _MERGED_RANGE.findall(markup)
            ]
            sheet.reset_dimensions()
            rows = ([*map(_xlsx_text, cells)] for cells in sheet.iter_rows())
            yield Sheet(sheet.title, [*tidy_lines(_unmerged(path, rows, merges))])


def _xlsx_text(cell: Any) -> str:
    is_blank = cell.value is None or cell.data_type == "e"
    return "" if is_blank else _shown(cell.value, cell.number_format)


def _xls_sheets(path: Path, content: bytes) -> Iterator[Sheet]:
    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    for sheet in (one for one in book.sheets() if not one.visibility):
        merges = [(left, top + 1, bottom) for top, bottom, left, _ in sheet.merged_cells]
        rows = ([_xls_text(book, cell) for cell in cells] for cells in sheet.get_rows())
        yield Sheet(sheet.name, [*tidy_lines(_unmerged(path, rows, merges))])


def _xls_text(book: Any, cell: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_NUMBER:
        return _shown(
            cell.value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        )
    if cell.ctype == xlrd.XL_CELL_DATE:
        return _shown(xlrd.xldate_as_datetime(cell.value, book.datemode))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return _shown(bool(cell.value))
    return "" if cell.ctype == xlrd.XL_CELL_ERROR else str(cell.value)


def _unmerged(
    path: Path, rows: Iterable[list[str]], merges: Iterable[Merge]
) -> Iterator[tuple[int, list[str]]]:
    """Numbered rows. A merged cell, such as a patient beside several slides, stands in each."""
    starting = defaultdict(list)
    for column, first, last in merges:
        starting[first].append((column, last))
    merged: dict[int, tuple[int, str]] = {}
    cell_count = 0
    for number, row in enumerate(rows, start=1):
        merged = {column: held for column, held in merged.items() if held[0] >= number}
        merged |= {at: (last, row[at]) for at, last in starting.get(number, ()) if at < len(row)}
        for column, (_, text) in merged.items() if row else ():
            row.extend([""] * (column + 1 - len(row)))
            row[column] = text
        cell_count += len(row) or 1
        check_extent(path, 0, cell_count)
        yield number, row


def _shown(value: object, number_format: str = "") -> str:
    """The number 7 in the format `000` is the id `007`."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if not isinstance(value, int | float):
        return str(value)
    if shape := _PLAIN_NUMBER_FORMAT.fullmatch(number_format or ""):
        padded = f"{value:0{len(shape[0])}.{len(shape[2] or '')}f}"
        if float(padded) == value:
            return padded
    return str(int(value)) if value == int(value) else f"{value:.15g}"
