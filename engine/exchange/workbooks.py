"""Excel workbooks as rows of text."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string

from engine.errors import SlideScoutError
from engine.exchange.sheets import (
    HEAD_ROWS,
    MAX_TABLE_CELLS,
    SAVE_AS,
    Sheet,
    check_size,
    tidy_lines,
    too_many_cells,
    too_many_rows,
)
from engine.limits import MAX_TABLE_ROWS

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_PLAIN_NUMBER_FORMAT = re.compile(r"(0+)(?:\.(0+))?")


def read_workbook(path: Path, content: bytes) -> list[Sheet]:
    """The visible sheets of an xlsx file, each cell as Excel shows it."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as package:
            check_size(path, sum(part.file_size for part in package.infolist()))
        # openpyxl warns of styles and extensions that it drops, none of which hold values.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return [
                Sheet(sheet.title, list(tidy_lines(_worksheet_rows(path, sheet))))
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
            ]
    except SlideScoutError:
        raise
    except Exception as error:  # A damaged workbook fails in zip, XML or openpyxl, in any way.
        raise SlideScoutError(f"{path}: damaged, or not an .xlsx workbook. {SAVE_AS}") from error


def _worksheet_rows(path: Path, sheet: Any) -> Iterator[tuple[int, list[str]]]:
    # The streaming reader tells neither the true size nor the merged cells, but the XML does.
    with sheet._get_source() as source:
        markup = source.read()
    if markup.count(b"</row>") > MAX_TABLE_ROWS + HEAD_ROWS:
        raise too_many_rows(path)
    merges = _merges_by_first_row(markup)
    merged: dict[int, tuple[int, str]] = {}
    cell_count = 0
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        row = [_shown_text(cell) for cell in cells]
        merged = {column: held for column, held in merged.items() if held[0] >= number}
        merged |= {at: (last, row[at]) for at, last in merges.get(number, ()) if at < len(row)}
        for column, (_, text) in merged.items():
            if column < len(row):
                row[column] = text
            elif row:
                row += [""] * (column - len(row)) + [text]
        cell_count += len(row) or 1
        if cell_count > MAX_TABLE_CELLS:
            raise too_many_cells(path)
        yield number, row


def _merges_by_first_row(markup: bytes) -> dict[int, list[tuple[int, int]]]:
    """The column and last row of each merged cell, such as a patient beside several slides."""
    merges = defaultdict(list)
    for letters, first, last in _MERGED_RANGE.findall(markup):
        column = column_index_from_string(letters.decode()) - 1
        merges[int(first)].append((column, int(last)))
    return merges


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
