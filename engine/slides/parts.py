"""The files that make up one slide."""

import os
import re
from pathlib import Path

from engine.folders import is_hidden
from engine.slides import dicom


def slide_parts(path: Path) -> list[Path]:
    """Every file of the slide at `path`, itself included unless it is a folder."""
    suffix = path.suffix.lower()
    if suffix == ".zarr" and path.is_dir():
        return _files_below(path) or [path]
    if suffix == ".vsi":
        return [path, *_files_below(vsi_folder(path))]
    if suffix == ".mrxs":
        data = [file for file in _files_in(path.with_suffix("")) if _is_mirax_data(file)]
        return [path, *data]
    if suffix in (".vms", ".vmu"):
        named = set(re.findall(r"(?m)=\s*(.+?)\s*$", path.read_text("utf-8", "replace")))
        return [
            path,
            *(file for file in _files_in(path.parent) if file.name in named - {path.name}),
        ]
    if dicom.is_dicom(path) and (series := dicom.series_of(path)):
        others = filter(dicom.is_dicom, _files_in(path.parent))
        return sorted({path, *(file for file in others if dicom.series_of(file) == series)})
    return [path]


def vsi_folder(path: Path) -> Path:
    """The folder that holds a VSI slide's pixels."""
    return path.with_name(f"_{path.stem}_")


def _files_below(folder: Path) -> list[Path]:
    """Zarr's own files start with a dot too."""
    found = (Path(above, name) for above, _, names in os.walk(folder) for name in names)
    return sorted(file for file in found if not is_hidden(file) or file.name.startswith(".z"))


def _is_mirax_data(file: Path) -> bool:
    return file.suffix.lower() in (".dat", ".ini")


def _files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not is_hidden(path) and path.is_file())
