"""What OpenSlide does not tell about DICOM files: their series, true colours and end."""

import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from engine.errors import SlideScoutError
from engine.slides import refusals
from engine.slides.formats import DICOM_SUFFIXES

_CLASS_TAG, _SERIES_TAG, _PIXELS_TAG = 0x0008_0016, 0x0020_000E, 0x7FE0_0010
_WHOLE_SLIDE_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"
_BASELINE_JPEG = "1.2.840.10008.1.2.4.50"
_UNSTATED_LENGTH = b"\xff\xff\xff\xff"
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_FIRST_FRAME_WITHIN = 2**22


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM. Hospital systems often export it with no extension."""
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    if path.suffix[1:].isalpha() or not path.is_file():
        return False
    try:
        return _read_bytes(path, 128, 4) == b"DICM"
    except OSError:
        return False


def series_of(path: Path) -> str | None:
    """The id of the whole-slide series that a DICOM file is part of, if it is part of one."""
    try:
        stat = path.stat()
        return _read_series(path, stat.st_size, stat.st_mtime_ns)
    except (OSError, SlideScoutError):
        return None


def hides_ycbcr(path: Path) -> bool:
    """Whether frames that are labelled RGB are really JFIF, which is always YCbCr."""
    header, pixels_start = _read_header(path)
    frames = _read_bytes(path, pixels_start, _FIRST_FRAME_WITHIN)
    start = frames.find(b"\xff\xd8\xff\xe0")
    return (
        header.get("PhotometricInterpretation") == "RGB"
        and header.file_meta.TransferSyntaxUID == _BASELINE_JPEG
        and start >= 0
        and frames[start + 6 : start + 10] == b"JFIF"
    )


def is_cut_short(path: Path) -> bool:
    """Whether the file ends inside its pixels, which OpenSlide would take for damaged tiles."""
    size, (_, pixels_start) = path.stat().st_size, _read_header(path)
    length = _read_bytes(path, pixels_start + 8, 4)
    if length == _UNSTATED_LENGTH:
        return _END_OF_FRAMES not in _read_bytes(path, max(size - 2**12, pixels_start), 2**12)
    return pixels_start + 12 + int.from_bytes(length, "little") > size


def _read_bytes(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length)


def _read_header(path: Path, before: int = _PIXELS_TAG) -> tuple[Any, int]:
    """The elements whose tags come `before` the given one, and the place where they end."""
    from pydicom.filereader import read_partial  # Slow to import; most archives hold no DICOM.

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return read_partial(file, stop_when=lambda tag, *_: tag >= before), file.tell()
        except Exception as error:  # pydicom meets a garbled header with errors of many kinds.
            raise refusals.damaged(str(path), error) from error


@lru_cache(maxsize=2**16)
def _read_series(path: Path, *_stamp: int) -> str | None:
    header, _ = _read_header(path, before=_SERIES_TAG + 1)
    # As stored, because converting a garbled value raises.
    kind, series = (
        bytes(getattr(header.get_item(tag), "value", None) or b"").strip(b"\0 ")
        for tag in (_CLASS_TAG, _SERIES_TAG)
    )
    return series.decode("latin-1") if series and kind == _WHOLE_SLIDE_CLASS else None
