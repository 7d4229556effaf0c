"""What OpenSlide does not tell about DICOM files: their series, and mislabelled colours."""

import warnings
from functools import lru_cache
from pathlib import Path

from engine.slides.formats import DICOM_SUFFIXES

_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_FIRST_FRAME_WITHIN = 2**22


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM. Hospital systems often export it under a number, with no extension."""
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    if path.suffix[1:].isalpha() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def series_of(path: Path) -> str | None:
    """The id of the whole-slide series that a DICOM file is part of, if it is part of one."""
    try:
        stat = path.stat()
        return _read_series(path, stat.st_size, stat.st_mtime_ns)
    except OSError:
        return None


def hides_ycbcr(path: Path) -> bool:
    """Whether frames that are labelled RGB are really JFIF, which is always YCbCr."""
    import pydicom  # Slow to import, and most archives hold no DICOM.

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = pydicom.dcmread(file, stop_before_pixels=True)
        frames = file.read(_FIRST_FRAME_WITHIN)
    start = frames.find(b"\xff\xd8\xff\xe0")
    return (
        header.get("PhotometricInterpretation") == "RGB"
        and header.file_meta.TransferSyntaxUID == pydicom.uid.JPEGBaseline8Bit
        and start >= 0
        and frames[start + 6 : start + 10] == b"JFIF"
    )


@lru_cache(maxsize=2**16)
def _read_series(path: Path, *_stamp: int) -> str | None:
    from pydicom.filereader import read_partial

    last_needed = 0x0020000E
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            header = read_partial(file, stop_when=lambda tag, *_: tag > last_needed)
            if header.get("SOPClassUID") == _WHOLE_SLIDE_CLASS:
                return str(header.SeriesInstanceUID)
        except Exception:  # pydicom meets a garbled header with errors of many kinds.
            return None
    return None
