"""CSV and TSV files as rows of text."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.headers import header_score
from engine.exchange.sheets import HEAD_ROWS, SAVE_AS, Sheet, check_extent, tidy_lines

_SEPARATORS = "\t;|,"
# cBioPortal's header follows lines of free text, one of types and one of priorities.
_CBIOPORTAL_PREAMBLE = re.compile(r'#(?:STRING|NUMBER|BOOLEAN)\b[^\r\n]*(?:\s+"?#[^\r\n]*)*')
_LINE_END = re.compile("[\r\n]")


def read_delimited(path: Path, content: bytes) -> Sheet:
    """The file's cells, with its separator worked out."""
    text = _text(path, content)
    # Excel can pad a table with a million blank rows.
    if padding := _LINE_END.search(text, len(text.rstrip(f"{_SEPARATORS} \r\n"))):
        text = text[: padding.start()]
    if preamble := _CBIOPORTAL_PREAMBLE.search(text, 0, 200_000):
        text = re.sub("[^\r\n]", "", text[: preamble.end()]) + text[preamble.end() :]
    separator = max(_SEPARATORS, key=lambda candidate: _separator_fit(text[:200_000], candidate))
    check_extent(path, max(text.count("\n"), text.count("\r")), text.count(separator))
    return Sheet("", list(tidy_lines(_text_rows(path, text, separator))))


def _text(path: Path, content: bytes) -> str:
    """Other code pages are refused, since their bytes do not say which letters they stand for."""
    is_marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_marked else "utf-8-sig")
    except UnicodeDecodeError as error:
        row = len(error.object[: error.start + 1].splitlines())
        raise SlideScoutError(
            f"{path}, row {row}: is not UTF-8 text, so its letters could be misread. {SAVE_AS}"
        ) from error
    if "\0" in text:
        raise SlideScoutError(f"{path}: holds zero bytes, so it is damaged or not UTF-8. {SAVE_AS}")
    return text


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
