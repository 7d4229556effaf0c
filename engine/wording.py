"""Phrases that several messages share."""

from collections.abc import Collection
from itertools import islice

_MOST_SHOWN = 3
_LONGEST_SHOWN = 120


def some_of(names: Collection[str], separator: str = ", ") -> str:
    """The first few names on one line, and how many more there are."""
    shown = separator.join(map(_shortened, islice(names, _MOST_SHOWN)))
    more = len(names) - _MOST_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def _shortened(name: str) -> str:
    text = " ".join(name.split())
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:60]}...{text[-57:]}"
