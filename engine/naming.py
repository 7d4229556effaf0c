"""The one rule for comparing ids, patients and labels, and for knowing a missing one."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import TypeVar, cast

T = TypeVar("T")

DASHES = frozenset({"-", "–", "—", "−"})

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "unknown", "missing", "--", "'--", "?", "."}
    | {"not available", "not reported", "not applicable"}
    | {"#n/a", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}
)
_IN_A_WORD = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"
"""A letter or digit, but not of Thai or East Asian writing, which puts no space round a name."""
_NEVER_NEGATIVE = ("slide", "patient", "site", "hospital", "mpp", "split")


def folded(text: str | None) -> str:
    """Text without its case and spare spaces, and with full-width letters and digits made plain."""
    return " ".join(unicodedata.normalize("NFKC", text or "").split()).casefold()


def as_word(name: str) -> str:
    """A pattern for the name, other than within a longer word or number."""
    return rf"(?<!{_IN_A_WORD}){re.escape(name)}(?!{_IN_A_WORD})"


def holds_word(text: str, name: str) -> bool:
    """Whether folded text holds a folded name as a word."""
    return bool(name and name in text and re.search(as_word(name), text))


def several(given: Sequence[T]) -> Sequence[T]:
    """One thing given for a list is a list of one, and text is not taken apart."""
    return given if isinstance(given, list | tuple | set) else [cast(T, given)]


def digest(text: str) -> str:
    """A stand-in for a value that must be known again, but should not be kept."""
    return hashlib.sha256(folded(text).encode()).hexdigest()[:12]


def is_missing(text: str | None, column: str) -> bool:
    """Whether a value of a label column is blank, or a usual way to write that it is not known."""
    # cBioPortal and the TCGA put theirs in brackets.
    value = folded(text).removeprefix("[").removesuffix("]")
    # No patient is called None, but "dysplasia: none" and "ER: -" are findings.
    return value in _MISSING or (value in {"none", *DASHES} and column in _NEVER_NEGATIVE)


def short_digest(content: bytes) -> str:
    """Enough of a hash to tell things of one archive apart."""
    return hashlib.sha256(content).hexdigest()[:16]
