"""The files that make up one slide."""

from pathlib import Path

from engine.slides.formats import DICOM_SUFFIXES


def slide_parts(path: Path) -> list[Path]:
    """Every file of the slide at `path`."""
    if path.suffix.lower() in DICOM_SUFFIXES:
        return sorted(path.parent.glob("*.dcm"))
    return [path]
