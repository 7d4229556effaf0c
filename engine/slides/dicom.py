"""Knowing DICOM files, and the series that each is part of."""

import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from engine.errors import SlideScoutError
from engine.slides import refusals
from engine.slides.formats import DICOM, by_signature

_CLASS_TAG, _SERIES_TAG, _PIXELS_TAG = 0x0008_0016, 0x0020_000E, 0x7FE0_0010
WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM. Hospital systems often export it with no extension."""
    if path.suffix.lower() in DICOM.suffixes:
        return True
    if path.suffix[1:].isalpha() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return by_signature(file, DICOM) is DICOM
    except OSError:
        return False


def series_of(path: Path) -> str | None:
    """The id of the whole-slide series that a DICOM file is part of, if it is part of one."""
    try:
        stat = path.stat()
        return _read_series(path, stat.st_size, stat.st_mtime_ns)
    except (OSError, SlideScoutError):
        return None


def read_header(path: Path, before: int = _PIXELS_TAG) -> tuple[Any, int]:
    """The elements whose tags come `before` the given one, and the place where they end."""
    from pydicom.filereader import read_partial  # Slow to import; most archives hold no DICOM.

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return read_partial(file, stop_when=lambda tag, *_: tag >= before), file.tell()
        except Exception as error:  # pydicom meets a garbled header with errors of many kinds.
            raise refusals.damaged(str(path), error) from error


@lru_cache(maxsize=2**16)
def _read_series(path: Path, *_stamp: int) -> str | None:
    header, _ = read_header(path, before=_SERIES_TAG + 1)
    # As stored, because converting a garbled value raises.
    kind, series = (
        bytes(getattr(header.get_item(tag), "value", None) or b"").strip(b"\0 ")
        for tag in (_CLASS_TAG, _SERIES_TAG)
    )
    return series.decode("latin-1") if series and kind == WHOLE_SLIDE_CLASS.encode() else None
