"""Telling that a table may have been written for another batch of files with the same names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.directory import MOST_NAMESAKES, Alias, Fit
from engine.exchange.names import FEATURE_SUFFIXES, parse_name
from engine.records.slides import SlideRecord
from engine.slides.formats import DICOM
from engine.slides.identity import content_id, file_stamp

_MOST_DIGITS, _MOST_LETTERS = 4, 12
_DEEPEST = 2
# Pipelines name a slide's features and thumbnails after it, so only a file of its sort is a rival.
_SORTS = (*FEATURE_SUFFIXES, ".jpg", ".jpeg", ".png")
_DERIVED_FOLDER = re.compile(r"(?i)patches|(.*[\W_])?(mask|thumbnail|annotation)s?")


class Batches:
    """What the archive, and the files near a table in `folder` or its slides, say of its names.

    The slides `given` came with the table.
    """

    def __init__(
        self, folder: Path, root: Path, fits: Sequence[Fit], given: Collection[str]
    ) -> None:
        self._folder, self._root, self._given = folder, root, given
        self._ids = {fit.name.stem for fit in fits}
        # `in/7` tells no more than `7`, if every batch has a folder `in`.
        self._common: dict[tuple[str, ...], list[Fit]] = defaultdict(list)
        for fit in filter(_is_common, fits):
            self._common[fit.folders].append(fit)
        self._listing = cache(_files_below)
        self._contested = cache(self._folders_with_rivals)
        self._mostly_recur = cache(self._do_most_recur)

    def may_be_anothers(self, fit: Fit, path: Path, slide: SlideRecord) -> bool:
        """Whether any batch may have the name, and the table's names do recur in another.

        Of slides that came with the table, only each other's names count, and not a few rescans.
        """
        is_given = slide.slide_id in self._given
        return _is_common(fit) and (
            self._mostly_recur(fit.folders, is_given)
            or (not is_given and path.parent in self._contested(fit.folders))
        )

    def names_another_file(self, alias: Alias) -> bool:
        """Whether a file near the table has that name, and is not the slide's."""
        own, files = Path(alias.slide.path), self.files_named(alias.name.route[-1])
        return any(_is_alike(file, own) and holds_another(file, alias.slide) for file in files)

    def files_named(self, name: str, depths: Iterable[int] = range(_DEEPEST + 1)) -> list[Path]:
        """The slide and feature files of that folded name, so many folders below the table."""
        return [file for at in depths for file in self._listing(self._folder, at).get(name, ())]

    def _do_most_recur(self, folders: tuple[str, ...], among_given: bool) -> bool:
        def recurs(fit: Fit) -> bool:
            owners = {slide.slide_id for slide in self._owners(fit)}
            return sum(not among_given or one in self._given for one in owners) > 1

        return 2 * sum(map(recurs, self._common[folders])) >= len(self._common[folders])

    def _owners(self, fit: Fit) -> Iterator[SlideRecord]:
        """The slides with a file of that name, but for those that the table names by their ids."""
        for one in fit.aliases[: MOST_NAMESAKES + 1]:
            slide_id = one.slide.slide_id
            if one.kind == "file" and (slide_id == one.name.stem or slide_id not in self._ids):
                yield one.slide

    def _folders_with_rivals(self, folders: tuple[str, ...]) -> set[Path]:
        contested: set[Path] = set()
        for fit in self._common[folders]:
            for alias in fit.aliases[: MOST_NAMESAKES + 1]:
                path = alias.path
                if path and path.parent not in contested and self._has_rival(fit, alias, path):
                    contested.add(path.parent)
        return contested

    def _has_rival(self, fit: Fit, alias: Alias, path: Path) -> bool:
        """Whether a row with the slide's name could as well be for another file."""
        if any(slide is not alias.slide for slide in self._owners(fit)):
            return True
        name, known = fit.name.route[-1], {one.path for one in fit.aliases[: MOST_NAMESAKES + 1]}
        depth = path.parents.index(self._folder) if self._folder in path.parents else None
        nearby = self.files_named(name, range(max(depth or 0, _DEEPEST) + 1))
        if depth is None and not fit.folders:
            # The table's place says nothing, as when it is uploaded, but batches lie side by side.
            nearby += self._listing(path.parent.parent, 1).get(name, ())
        return any(
            _is_of_another_batch(file, path) and holds_another(file, alias.slide)
            for file in nearby
            if file not in known
            and self._root not in file.parents
            and parse_name(str(file)).route[-fit.depth : -1] == fit.folders
        )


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


def _is_common(fit: Fit) -> bool:
    """Any batch may have a `7`, a `1_HE` or a `slide_012`, but not an `S24-00317`."""
    digits = re.sub(r"\D", "", fit.name.stem)
    letters = len(fit.name.stem) - len(digits)
    return len(digits.lstrip("0")) <= _MOST_DIGITS and letters <= _MOST_LETTERS


def _is_of_another_batch(file: Path, own: Path) -> bool:
    """Masks, CLAM's patches, and TRIDENT's features from each encoder, are of the same slides."""

    def job(path: Path) -> list[str]:
        return [*takewhile(lambda part: not part.endswith("px_overlap"), path.parent.parts)]

    is_derived = _DERIVED_FOLDER.fullmatch(file.parent.name)
    return _is_alike(file, own) and not is_derived and job(file) != job(own)


def _is_alike(file: Path, own: Path) -> bool:
    sorts = {path.suffix.lower() for path in (file, own)}
    return len(sorts) == 1 or sorts.isdisjoint(_SORTS)
