"""Writing results as CSV for spreadsheets, and as Parquet for programs."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import SlideScoutError
from engine.files import replacing

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
# Without this mark Excel reads the file in the system's code page.
_BYTE_ORDER_MARK = "\ufeff"


def to_csv(rows: Iterable[Row], header: Sequence[str] = ()) -> str:
    """CSV text that Excel opens as it is, with no cell that it would run. Save it as UTF-8.

    The columns in `header` come first, and are there even with no rows.
    """
    rows = list(rows)
    columns = _columns([dict.fromkeys(header), *rows])
    text = io.StringIO()
    writer = csv.writer(text)
    if columns:
        writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
    return _BYTE_ORDER_MARK + text.getvalue()


def write_table(rows: Iterable[Row], path: Path) -> None:
    """Write a `.csv` or `.parquet` file, whole or not at all."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise SlideScoutError(f"{path}: cannot write this kind. End the name in .csv or .parquet.")
    with writing(path) as partial:
        if suffix == ".csv":
            partial.write_bytes(to_csv(rows).encode(errors="replace"))
        else:
            _write_parquet(list(rows), partial)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`replacing`, for a file that the user has named."""
    try:
        with replacing(path) as partial:
            yield partial
    except OSError as error:
        raise SlideScoutError(
            f"{path}: could not be written ({error.strerror or error}). "
            "Close it in other programs, free some space, or choose another place."
        ) from error


def unguarded(cell: str) -> str:
    """Undo the apostrophe that `to_csv` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def _write_parquet(rows: Sequence[Row], path: Path) -> None:
    import pyarrow as pa  # Slow to import, and only this format needs it.
    import pyarrow.parquet as pq

    def storable(value: Any) -> Any:
        # Few readers of Parquet know float16, and Arrow takes arrays of one dimension only.
        if isinstance(value, np.ndarray | np.generic) and value.dtype == np.float16:
            value = value.astype(np.float32)
        return value.tolist() if isinstance(value, np.ndarray) and value.ndim != 1 else value

    columns = {name: [storable(row.get(name)) for row in rows] for name in _columns(rows)}
    with path.open("wb") as file:
        pq.write_table(pa.table(columns), file)


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _csv_cell(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    text = str(value)
    is_number = isinstance(value, int | float | np.number)
    return f"'{text}" if not is_number and _needs_guard(text) else text


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _needs_guard(text: str) -> bool:
    if text.startswith(("\t", "\r", "\n")):
        return True
    is_negative_number = text[:1] == "-" and text[1:].replace(".", "", 1).isdecimal()
    return text.lstrip().startswith(_FORMULA_STARTS) and not is_negative_number
