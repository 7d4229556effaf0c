"""Finding the slides among files and folders."""

import re
from pathlib import Path

from engine.errors import SlideScoutError
from engine.folders import Found, Paths, as_paths, is_hidden, walk
from engine.records.slides import Failure
from engine.slides import dicom, formats, refusals
from engine.slides.parts import slide_parts

_MIRAX_MARK = "Slidedat.ini"


def find_slides(paths: Paths) -> Found:
    """The slides in files and, at any depth, in folders: one sorted, absolute path each."""
    search = _Search()
    for given in as_paths(paths):
        before = search.met
        for path in walk(given, search.refuse_inaccessible, _is_one_slide):
            search.consider(path, named=path == given)
        if search.met == before:
            cause = f"{given} holds no slides or images. Choose the folder that they are in."
            search.refuse(given, SlideScoutError(cause))
    refused = [Failure(str(path), error) for path, error in sorted(search.refused.items())]
    return Found(sorted(search.slides - search.parts), refused)


def slide_stem(path: Path) -> str:
    """A slide's name: its file's without the extension or, for a DICOM series, its folder's."""
    if dicom.is_dicom(path) and _fills_its_folder(path):
        return path.parent.name or path.stem
    return re.sub(r"(?i)(?<=.)\.ome$", "", path.stem)


def _fills_its_folder(path: Path) -> bool:
    parts = slide_parts(path)
    siblings = [file for file in path.parent.glob("*") if not is_hidden(file)]
    return len(parts) > 1 and set(filter(dicom.is_dicom, siblings)) == set(parts)


class _Search:
    """What has been found so far."""

    def __init__(self) -> None:
        self.slides: set[Path] = set()
        self.parts: set[Path] = set()
        """Files that belong to a slide which goes by another path."""
        self.refused: dict[Path, str] = {}
        self.met = 0

    def consider(self, path: Path, named: bool) -> None:
        """A file that the user `named` is tried whatever its extension."""
        try:
            if refusal := formats.unsupported(path):
                path.stat()
                self.refuse(path, refusal)
            elif path.is_dir():
                self._add_folder(path)
            elif named or path.suffix.lower() in formats.SLIDE_SUFFIXES or _is_numbered_slide(path):
                self._add(path)
        except OSError as error:
            self.refuse_inaccessible(path, error)

    def refuse(self, path: Path, error: SlideScoutError) -> None:
        self.met += 1
        self.refused[path] = str(error)

    def refuse_inaccessible(self, path: Path, error: OSError) -> None:
        self.refuse(path, refusals.inaccessible(str(path), error))

    def _add_folder(self, folder: Path) -> None:
        """A folder that is a slide, or that holds the data of the file beside it."""
        if formats.by_suffix(folder) is formats.ZARR:
            self.met += 1
            self.slides.add(folder)
            return
        kind, name = "a MIRAX", f"{folder.name}.mrxs"
        if _is_vsi_data(folder):
            kind, name = "an Olympus", f"{folder.name[1:-1]}.vsi"
        spellings = (name, f"{Path(name).stem}{Path(name).suffix.upper()}")
        if index := next(filter(Path.exists, map(folder.with_name, spellings)), None):
            self._add(index)
        else:
            cause = f"{folder} holds {kind} slide's data, but {name} is not beside it."
            self.refuse(folder, SlideScoutError(f"{cause} Copy that file too."))

    def _add(self, path: Path) -> None:
        self.met += 1
        if path in self.parts:
            return
        path.stat()
        if not path.is_file():
            self.refuse(path, SlideScoutError(f"{path} is not a regular file. Name a slide."))
            return
        first, *others = slide_parts(path)
        self.slides.add(first)
        self.parts.update(others)


def _is_numbered_slide(path: Path) -> bool:
    return dicom.is_dicom(path) and dicom.series_of(path) is not None


def _is_one_slide(folder: Path) -> bool:
    is_zarr = formats.by_suffix(folder) is formats.ZARR
    is_data = (folder / _MIRAX_MARK).exists() or _is_vsi_data(folder)
    return is_zarr or is_data or formats.unsupported(folder) is not None


def _is_vsi_data(folder: Path) -> bool:
    return bool(re.fullmatch("_.+_", folder.name)) and any(folder.glob("stack*/*.ets"))
