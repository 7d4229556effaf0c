"""Taking the names of patients and slides out of text that a user typed."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import PureWindowsPath

from engine.naming import folded
from engine.records.slides import SlideRecord

WITHHELD = "[withheld]"

_SHORTEST = 3
"""A patient 2 is not to be found in "grade 2"."""


def identifying_names(slides: Iterable[SlideRecord]) -> list[str]:
    """The slides' patients, ids, file names and paths, folded and the longest first."""
    names = set()
    for slide in slides:
        paths = slide.path, *slide.provenance.other_paths
        files = [PureWindowsPath(path).name for path in paths]
        said = folded(f"{slide.label or ''} {slide.site or ''}")
        names |= {folded(name) for name in (slide.patient, *paths, *files)}
        # A teaching slide is often named after its diagnosis, which is no secret.
        if re.search(r"\d", name := folded(slide.slide_id)) or name not in said:
            names.add(name)
    return sorted((name for name in names if len(name) >= _SHORTEST), key=len, reverse=True)


def withheld(text: str, names: Iterable[str]) -> str:
    """The text without those names, where they stand as words."""
    whole = folded(text)
    for name in names:
        if name in whole:
            plain = " ".join(unicodedata.normalize("NFKC", text).split())
            word = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
            if word.search(plain):
                text = word.sub(WITHHELD, plain)
            # Folding turns ß into ss, which no pattern's case rule does.
            if word.search(folded(text)):
                text = word.sub(WITHHELD, folded(text))
    return text
