"""Telling that a table may have been written for another batch of files with the same names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.directory import MOST_NAMESAKES, Alias, Fit
from engine.exchange.names import FEATURE_SUFFIXES, parse_name
from engine.records.slides import SlideRecord
from engine.slides.identity import content_id, file_stamp

_COMMON_NAME = re.compile(r"\D{0,8}\d{0,4}")  # Any batch may have a `7` or a `slide_012`.
_DEEPEST = 2
# Pipelines name a slide's features and thumbnails after it, so only a file of its sort is a rival.
_SORTS = (*FEATURE_SUFFIXES, ".jpg", ".jpeg", ".png")


class Batches:
    """What the archive, and the files near a table in `folder`, say of the names that it gives."""

    def __init__(self, folder: Path, root: Path, fits: Sequence[Fit]) -> None:
        self._folder, self._root, self._fits = folder, root, fits
        self._ids = {fit.name.stem for fit in fits}
        self.files_below = cache(self._files_below)

    def may_be_anothers(self, alias: Alias) -> bool:
        """Whether the slide's name is a common one, in a folder whose names recur elsewhere."""
        return _is_common(alias) and alias.path is not None and alias.path.parent in self._contested

    @cached_property
    def _contested(self) -> set[Path]:
        contested: set[Path] = set()
        for fit in (fit for fit in self._fits if fit.depth == 1):
            aliases = fit.aliases[: MOST_NAMESAKES + 1]
            for alias in filter(_is_common, aliases):
                path = alias.path
                if path and path.parent not in contested and self._has_rival(alias, path, aliases):
                    contested.add(path.parent)
        return contested

    def _has_rival(self, alias: Alias, path: Path, namesakes: Collection[Alias]) -> bool:
        """Whether a row with the slide's name could as well be for another file."""
        depth = self._depth(path)
        others = (one for one in namesakes if one.slide is not alias.slide and one.kind == "file")
        for other in others:
            has_own_row = other.slide.slide_id in self._ids - {other.name.stem}
            is_farther = depth is not None and (self._depth(other.path) or depth + 1) > depth
            if not (has_own_row or is_farther):
                return True
        known = {one.path for one in namesakes}
        nearby: Iterable[Path] = (
            file
            for level in range((_DEEPEST if depth is None else depth) + 1)
            for file in self.files_below(level).get(alias.name.route[-1], ())
        )
        return any(
            _is_of_another_batch(file, path) and holds_another(file, alias.slide)
            for file in nearby
            if file not in known and self._root not in file.parents
        )

    def _depth(self, path: Path | None) -> int | None:
        """How many folders below the table a file lies."""
        above = path.parents if path else ()
        return above.index(self._folder) if self._folder in above else None

    def _files_below(self, depth: int) -> dict[str, list[Path]]:
        """The slide and feature files of each name, that many folders down."""
        files = defaultdict(list)
        for path in self._folder.glob("*/" * depth + "*"):
            if (name := parse_name(path.name)).extension:
                files[name.route[-1]].append(path)
        return dict(files)


def holds_another(path: Path, slide: SlideRecord) -> bool:
    """Whether there is a file at that path, with other content than the slide's."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on bad names)
        return False
    with suppress(SlideScoutError):
        return file_stamp(path) != slide.file_stamp and content_id(path) != slide.file_id
    return True


def _is_common(alias: Alias) -> bool:
    return bool(_COMMON_NAME.fullmatch(alias.name.stem))


def _is_of_another_batch(file: Path, own: Path) -> bool:
    """CLAM's patches, and TRIDENT's features from each encoder, are of the same slides."""

    def job(path: Path) -> list[str]:
        return [*takewhile(lambda part: not part.endswith("px_overlap"), path.parent.parts)]

    sorts = {path.suffix.lower() for path in (file, own)}
    is_alike = len(sorts) == 1 or sorts.isdisjoint(_SORTS)
    return is_alike and file.parent.name != "patches" and job(file) != job(own)
