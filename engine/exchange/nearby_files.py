"""The slide and feature files that lie near a label table, whether or not they are archived."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.directory import Alias
from engine.exchange.names import FEATURE_SUFFIXES, parse_name
from engine.records.slides import SlideRecord
from engine.slides.formats import DICOM
from engine.slides.identity import content_id, file_stamp

DEEPEST = 2
# Pipelines name a slide's features and thumbnails after it, so only a file of its sort is a rival.
_SORTS = (*FEATURE_SUFFIXES, ".jpg", ".jpeg", ".png")
_DERIVED_FOLDER = re.compile(r"(?i)patches|(mask|thumbnail|annotation)s?")


class NearbyFiles:
    """Files by their folded names, round the table's `folder`. Each folder is listed once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._below = cache(_files_below)

    def named(self, name: str, depths: Iterable[int] = range(DEEPEST + 1)) -> list[Path]:
        """Those so many folders below the table."""
        return [file for at in depths for file in self._below(self.folder, at).get(name, ())]

    def next_door(self, name: str, path: Path) -> list[Path]:
        """Those in the folders that lie beside a file's own."""
        return self._below(path.parent.parent, 1).get(name, [])

    def has_another(self, alias: Alias) -> bool:
        """Whether a file below the table has that name, and is not the slide's."""
        own, files = Path(alias.slide.path), self.named(alias.name.route[-1])
        return any(_is_alike(file, own) and holds_another(file, alias.slide) for file in files)


def holds_another(path: Path, slide: SlideRecord) -> bool:
    """Whether something is at that path, with other content than the slide's."""
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises on bad names)
        return False
    with suppress(SlideScoutError):
        return file_stamp(path) != slide.file_stamp and content_id(path) != slide.file_id
    return True


def _files_below(folder: Path, depth: int) -> dict[str, list[Path]]:
    """The slide and feature files of each name. A DICOM file also goes by its folder's."""
    files = defaultdict(list)
    for path in folder.glob("*/" * depth + "*"):
        if (name := parse_name(path.name)).extension:
            files[name.route[-1]].append(path)
        if name.extension in DICOM.suffixes:
            files[parse_name(path.parent.name).route[-1]].append(path)
    return dict(files)


def is_of_another_batch(file: Path, own: Path) -> bool:
    """Masks, CLAM's patches, and TRIDENT's features from each encoder, are of the same slides."""

    def job(path: Path) -> list[str]:
        return [*takewhile(lambda part: not part.endswith("px_overlap"), path.parent.parts)]

    is_derived = _DERIVED_FOLDER.fullmatch(file.parent.name)
    return _is_alike(file, own) and not is_derived and job(file) != job(own)


def _is_alike(file: Path, own: Path) -> bool:
    sorts = {path.suffix.lower() for path in (file, own)}
    return len(sorts) == 1 or sorts.isdisjoint(_SORTS)
