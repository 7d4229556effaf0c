"""Looking slides up by the names that tables give them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from engine.exchange import tcga
from engine.exchange.names import FileName, parse_name
from engine.naming import folded
from engine.records.slides import SlideRecord
from engine.slides.dicom import is_dicom

Run = Mapping[str, Sequence[Path]]
"""The files that a table came with, by the id of their slide."""

# More namesakes than this are not told apart by extension or case, which keeps matching linear.
MOST_NAMESAKES = 16


@dataclass(frozen=True, slots=True)
class Alias:
    """One name of a slide: its file's, a copy's, its id, or one that its file had before."""

    slide: SlideRecord
    kind: Literal["file", "copy", "id", "former"]
    name: FileName
    path: Path | None
    is_series: bool = False
    """Whether it is the name of a DICOM series' folder, which then stands for the file."""


@dataclass(frozen=True)
class Fit:
    """The aliases that a name fits, and how many of its folders and its stem, `depth`, agree."""

    name: FileName
    aliases: Sequence[Alias]
    depth: int

    @property
    def elsewhere(self) -> bool:
        """Whether the name gives a folder, and it is none of these slides'."""
        return self.depth == 1 < len(self.name.route)

    @property
    def namesakes(self) -> Sequence[Alias]:
        """Enough of the aliases to tell that there are too many."""
        return self.aliases[: MOST_NAMESAKES + 1]

    @property
    def folders(self) -> tuple[str, ...]:
        """Those of the name's folders that agree."""
        return self.name.route[-self.depth : -1]


class Directory:
    """Slides by every ending of their aliases, and by the patient or sample that they are from."""

    def __init__(self, slides: Sequence[SlideRecord], root: Path, run: Run) -> None:
        self._by_route: dict[tuple[str, ...], list[Alias]] = defaultdict(list)
        self._by_patient: dict[str, list[SlideRecord]] = defaultdict(list)
        self._by_barcode: dict[str, list[SlideRecord]] = defaultdict(list)
        self.scenes: dict[str, list[SlideRecord]] = defaultdict(list)
        """The slides of each file. The first answers to the file's names for them all."""
        for slide in slides:
            self.scenes[slide.path].append(slide)
            aliases = _aliases(slide, root, run.get(slide.slide_id, ()))
            for alias in (
                a for a in aliases if a.kind == "id" or len(self.scenes[slide.path]) == 1
            ):
                for start in range(len(alias.name.route)):
                    self._by_route[alias.name.route[start:]].append(alias)
            # A scan that was saved over another bears that one's name.
            if not slide.provenance.replaced_another:
                for owner in tcga.owners(slide.slide_id):
                    self._by_barcode[folded(owner)].append(slide)
            if slide.patient:
                self._by_patient[folded(slide.patient)].append(slide)

    def find(self, text: str) -> Fit | None:
        """The slides that agree with most of a name, from its end."""
        name = parse_name(text)
        for start in range(len(name.route)):
            if aliases := self._by_route.get(name.route[start:]):
                return Fit(name, _narrowed(name, aliases), len(name.route) - start)
        return None

    def owned_by(self, text: str, *, patients: bool) -> list[SlideRecord]:
        """The slides of a barcode's sample or patient and, if `patients`, of any patient."""
        name = parse_name(text)
        owner = name.route[-1] if name.extension else folded(text)
        owned = self._by_barcode.get(owner, []) + (self._by_patient.get(owner, []) * patients)
        return list({slide.slide_id: slide for slide in owned}.values())


def _aliases(slide: SlideRecord, root: Path, given: Sequence[Path]) -> list[Alias]:
    copies = [root / path for path in slide.provenance.copies]
    kinds: dict[Path, Literal["file", "copy", "former"]] = {
        **dict.fromkeys((root / path for path in slide.provenance.former_paths), "former"),
        **dict.fromkeys([*given, root / slide.path], "file"),
        **dict.fromkeys(copies, "copy"),
    }
    aliases = [Alias(slide, kind, parse_name(str(path)), path) for path, kind in kinds.items()]
    if is_dicom(path := root / slide.path) and _is_named_after_folder(slide, path):
        aliases.append(Alias(slide, "file", parse_name(str(path.parent)), path, is_series=True))
    own = parse_name(slide.slide_id)
    if all(alias.name.route[-1:] != own.route for alias in aliases):
        aliases.append(Alias(slide, "id", own, None))
    return aliases


def _is_named_after_folder(slide: SlideRecord, path: Path) -> bool:
    """Its id is numbered if another slide had that name first."""
    ids = slide.file_slide_id, re.sub(r"-\d+$", "", slide.file_slide_id)
    return path.parent.name in ids and path.stem not in ids


def _narrowed(name: FileName, aliases: list[Alias]) -> list[Alias]:
    if not 1 < len(aliases) <= MOST_NAMESAKES:
        return aliases
    if name.extension:
        aliases = [one for one in aliases if one.name.extension in (name.extension, "")] or aliases
    return [one for one in aliases if one.name.stem == name.stem] or aliases
