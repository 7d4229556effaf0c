"""Keeping reports on large tables to a line each."""

from collections.abc import Collection
from itertools import islice

EXAMPLES = 3
LONGEST_EXAMPLE = 120


def examples(items: Collection[str]) -> str:
    """The first few items on one line, and how many more there are."""
    shown = "; ".join(_shortened(" ".join(item.split())) for item in islice(items, EXAMPLES))
    return shown if len(items) <= EXAMPLES else f"{shown}; and {len(items) - EXAMPLES:,} more"


def tally(items: Collection[str], heading: str) -> list[str]:
    """One note that counts `items` under `heading`, or no note if there are none."""
    return [f"{heading} ({len(items):,}): {examples(items)}."] if items else []


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_EXAMPLE else f"{text[:60]}...{text[-57:]}"
