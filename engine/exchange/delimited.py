"""CSV and TSV files, in any encoding, as rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from engine.errors import SlideScoutError
from engine.exchange.headers import header_score
from engine.exchange.sheets import (
    HEAD_ROWS,
    MAX_TABLE_CELLS,
    SAVE_AS,
    Sheet,
    tidy_lines,
    too_many_cells,
    too_many_rows,
)
from engine.limits import MAX_TABLE_ROWS

_SEPARATORS = "\t;|,"


def read_delimited(path: Path, content: bytes) -> Sheet:
    """The file's cells, with its encoding and separator worked out."""
    text, encoding = _decode(path, content)
    # Excel can pad a table with a million blank rows.
    text = text.lstrip("\ufeff").rstrip(f"{_SEPARATORS} \r\n")
    if "\0" in text:
        raise SlideScoutError(f"{path}: holds zero bytes, so it is damaged or not text. {SAVE_AS}")
    if max(text.count("\n"), text.count("\r")) > MAX_TABLE_ROWS + HEAD_ROWS:
        raise too_many_rows(path)
    separator = max(_SEPARATORS, key=lambda candidate: _separator_fit(text[:200_000], candidate))
    if text.count(separator) > MAX_TABLE_CELLS:
        raise too_many_cells(path)
    lines = list(tidy_lines(_text_rows(path, text, separator)))
    if encoding.startswith("utf"):
        return Sheet("", lines)
    guessed = next((cell for line in lines for cell in line.cells if not cell.isascii()), "")
    note = f"Read as {encoding}. If {guessed[:60]!r} looks wrong, save the table as CSV UTF-8."
    return Sheet("", lines, (note,))


def _decode(path: Path, content: bytes) -> tuple[str, str]:
    """The text and its encoding.

    Detection misreads a table with a few accents, so it is kept for UTF-16 and for other
    alphabets, whose words are runs of high bytes.
    """
    if b"\0" not in content:
        other_alphabet = re.search(rb"[\x80-\xff]{4}", content)
        for encoding in ("utf-8",) if other_alphabet else ("utf-8", "cp1252"):
            with suppress(UnicodeDecodeError):
                return content.decode(encoding), encoding
    best = from_bytes(content).best()
    if best is None:
        raise SlideScoutError(f"{path}: not a text table or a workbook. {SAVE_AS}")
    return str(best), best.encoding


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
