"""Sentences that several layers say, and lists of names in messages."""

from collections.abc import Collection
from itertools import islice

UNKNOWN_PATIENTS = 'Some slides have no patient: for those, "other patients" means other slides.'
OUTDATED_MODEL = "The model learnt from a slide that has since been removed. Train it again."

_MOST_SHOWN = 3
_LONGEST_SHOWN = 120


def some_of(names: Collection[str], separator: str = ", ") -> str:
    """The first few names on one line, and how many more there are."""
    shown = separator.join(map(_shortened, islice(names, _MOST_SHOWN)))
    more = len(names) - _MOST_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def some_cells(items: Collection[str]) -> str:
    """A few of a table's cells or rows, which may hold commas of their own."""
    return some_of(items, "; ")


def tally(items: Collection[str], heading: str) -> list[str]:
    """One note that counts `items` under `heading`, or no note if there are none."""
    return [f"{heading} ({len(items):,}): {some_cells(items)}."] if items else []


def first_sentence(message: object) -> str:
    """The start of a library's long message, to go within one of ours."""
    return str(message).partition("\n")[0].partition(". ")[0].rstrip(".")


def _shortened(name: str) -> str:
    text = " ".join(name.split())
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:60]}...{text[-57:]}"
