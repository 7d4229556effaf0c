"""Taking the names of patients and slides out of text that a user typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import PureWindowsPath

from engine.naming import as_word, folded
from engine.records.slides import SlideRecord

WITHHELD = "[withheld]"

_NAMING_COLUMN = re.compile(r"accession|mrn|barcode|birth|surname|(patient|first|last)_name")
_SMALL_NUMBER = re.compile(r"\d{1,3}")
"""A patient 2 is not to be found in "grade 2", nor a slide 100 in "S-100"."""
_AFTER_A_NOUN = "(?:(?<=slide )|(?<=case )|(?<=patient ))"


def identifying_names(
    slides: Collection[SlideRecord], others: Iterable[SlideRecord] = ()
) -> list[str]:
    """The slides' patients, ids, files and serial numbers, folded and the longest first.

    The archive's `others` show what is a diagnosis, and which values many patients share.
    """
    every = [*slides, *others]
    said = "\n".join({folded(text) for slide in every for text in (slide.label, slide.site)})
    owners = defaultdict(set)
    for slide in every:
        for serial in _serials(slide):
            owners[serial].add(slide.patient_key)
    names = set()
    for slide in slides:
        paths = [slide.path, *slide.provenance.other_paths]
        files = [PureWindowsPath(path) for path in paths]
        names |= {folded(name) for name in (slide.patient, *paths, *(f.name for f in files))}
        names |= {serial for serial in _serials(slide) if len(owners[serial]) == 1}
        # A teaching slide is often named after a diagnosis, which is no secret.
        stems = {folded(name) for name in (slide.slide_id, *(file.stem for file in files))}
        names |= {name for name in stems if re.search(r"\d", name) or not _holds(said, name)}
    # P1 is a name, unless the archive's labels use it, as they may G2.
    kept = (
        name
        for name in names
        if len(name) > 2 or name.isdecimal() or (re.search(r"\d", name) and not _holds(said, name))
    )
    return sorted(kept, key=len, reverse=True)


def withheld(text: str, names: Iterable[str]) -> str:
    """The text without those names, where they stand as words."""
    whole = folded(text)
    for name in names:
        if name in whole:
            plain = " ".join(unicodedata.normalize("NFKC", text).split())
            word = _word(name)
            if word.search(plain):
                text = word.sub(WITHHELD, plain)
            # Folding turns ß into ss, which no pattern's case rule does.
            if word.search(folded(text)):
                text = word.sub(WITHHELD, folded(text))
    return text


def _serials(slide: SlideRecord) -> Iterator[str]:
    for column, value in slide.columns.items():
        if _NAMING_COLUMN.search(column) or _is_serial(value):
            yield folded(value)


def _is_serial(value: str) -> bool:
    """As S24-1187 is, and CD117 and 0.1187 are not."""
    digits = sum(map(str.isdecimal, value))
    if value.isdecimal():
        return digits >= 6
    return digits >= 4 and not re.fullmatch(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?%?", value)


def _holds(text: str, name: str) -> bool:
    return name in text and bool(_word(name).search(text))


def _word(name: str) -> re.Pattern[str]:
    before = _AFTER_A_NOUN if _SMALL_NUMBER.fullmatch(name) else ""
    return re.compile(before + as_word(name), re.IGNORECASE)
