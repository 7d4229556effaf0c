"""Keeping reports on large tables to a line each."""

from collections.abc import Collection

from engine.wording import some_of


def examples(items: Collection[str]) -> str:
    """A few of a table's cells or rows, which may hold commas of their own."""
    return some_of(items, "; ")


def tally(items: Collection[str], heading: str) -> list[str]:
    """One note that counts `items` under `heading`, or no note if there are none."""
    return [f"{heading} ({len(items):,}): {examples(items)}."] if items else []
