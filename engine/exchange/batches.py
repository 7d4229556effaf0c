"""Telling that a table may have been written for another batch of files with the same names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from engine.exchange.directory import Alias, Fit
from engine.exchange.names import parse_name
from engine.exchange.nearby_files import DEEPEST, NearbyFiles, holds_another, is_of_another_batch
from engine.records.slides import SlideRecord

_MOST_DIGITS = 4


class Batches:
    """What the archive, and the files near a table or its slides, say of its names.

    The slides `given` came with the table.
    """

    def __init__(
        self, nearby: NearbyFiles, root: Path, fits: Sequence[Fit], given: Collection[str]
    ) -> None:
        self._nearby, self._root, self._given = nearby, root, given
        self._ids = {fit.name.stem for fit in fits}
        # `in/7` tells no more than `7`, if every batch has a folder `in`.
        self._common: dict[tuple[str, ...], list[Fit]] = defaultdict(list)
        for fit in filter(_is_common, fits):
            self._common[fit.folders].append(fit)
        self._contested = cache(self._find_contested)
        self._mostly_recur = cache(self._find_mostly_recur)

    def may_be_anothers(self, fit: Fit, path: Path, slide: SlideRecord) -> bool:
        """Whether any batch may have the name, and the table's names do recur in another.

        Of slides that came with the table, half must share names, so that a rescan stops nothing.
        """
        is_given = slide.slide_id in self._given
        return _is_common(fit) and (
            self._mostly_recur(fit.folders, is_given)
            or (not is_given and path.parent in self._contested(fit.folders))
        )

    def _find_mostly_recur(self, folders: tuple[str, ...], among_given: bool) -> bool:
        def recurs(fit: Fit) -> bool:
            owners = {slide.slide_id for slide in self._owners(fit)}
            return sum(not among_given or one in self._given for one in owners) > 1

        return sum(map(recurs, self._common[folders])) >= len(self._common[folders]) / 2

    def _owners(self, fit: Fit) -> Iterator[SlideRecord]:
        """The slides with a file of that name, but for those that the table names by their ids."""
        for one in fit.namesakes:
            slide_id = one.slide.slide_id
            if one.kind == "file" and (slide_id == one.name.stem or slide_id not in self._ids):
                yield one.slide

    def _find_contested(self, folders: tuple[str, ...]) -> set[Path]:
        contested: set[Path] = set()
        for fit in self._common[folders]:
            for alias in fit.namesakes:
                path = alias.path
                if path and path.parent not in contested and self._has_rival(fit, alias, path):
                    contested.add(path.parent)
        return contested

    def _has_rival(self, fit: Fit, alias: Alias, path: Path) -> bool:
        """Whether a row with the slide's name could as well be for another file."""
        if any(slide is not alias.slide for slide in self._owners(fit)):
            return True
        name, known = fit.name.route[-1], {one.path for one in fit.namesakes}
        folder = self._nearby.folder
        depth = path.parents.index(folder) if folder in path.parents else None
        nearby = self._nearby.named(name, range(max(depth or 0, DEEPEST) + 1))
        if depth is None and not fit.folders:
            # The table's place says nothing, as when it is uploaded, but batches lie side by side.
            nearby += self._nearby.next_door(name, path)
        return any(
            is_of_another_batch(file, path) and holds_another(file, alias.slide)
            for file in nearby
            if file not in known
            and self._root not in file.parents
            and parse_name(str(file)).route[-fit.depth : -1] == fit.folders
        )


def _is_common(fit: Fit) -> bool:
    """Any batch may have a `7`, a `1_HE` or a `slide_012`, but not an `S24-00317`."""
    return len(re.sub(r"\D", "", fit.name.stem).lstrip("0")) <= _MOST_DIGITS
