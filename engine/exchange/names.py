"""Slide names as they are written in tables and in the names of feature files."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from engine.naming import folded
from engine.slides.formats import SLIDE_SUFFIXES

FEATURE_SUFFIXES = (".h5", ".hdf5", ".pt", ".pth", ".npy")

_SUFFIXES = (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES, ".ome", ".npz")
_EXTENSION = re.compile(rf"(?i)(?<=.)(?:{'|'.join(map(re.escape, _SUFFIXES))}){{1,3}}$")


@dataclass(frozen=True, slots=True)
class FileName:
    """A name in parts. `route` is its folders and then its stem, without regard to case."""

    route: tuple[str, ...]
    stem: str
    extension: str
    folder: str


def without_extension(name: str) -> str:
    """Drop a slide's or feature file's extension, and no other dot: TCGA names hold one."""
    return _EXTENSION.sub("", name)


def parse_name(text: str) -> FileName:
    """Split an id, a file name or a path of any operating system."""
    # macOS decomposes accented letters in file names, and spreadsheets do not.
    text = unicodedata.normalize("NFC", text).replace("\\", "/")
    *folders, name = [part for part in text.split("/") if part not in ("", ".", "..")] or [""]
    stem = without_extension(name)
    route = tuple(folded(part) for part in (*folders, stem))
    return FileName(route, stem, name[len(stem) :].lower(), text.removesuffix(name))


def feature_stem(path: Path) -> str:
    """The id of the slide that a feature file describes."""
    return without_extension(path.name)
