"""Conditions on a column as users write them: a value, or a comparison with a number."""

import operator
import re
from collections.abc import Iterable, Sequence

from engine.errors import SlideScoutError

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)"
_COMPARISON = re.compile(rf"\s*([<>]=?)\s*{_NUMBER}\s*")
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OTHER_SIGNS = tuple("!~^/*$|")


def read_conditions(conditions: Iterable[str]) -> dict[str, list[str]]:
    """Each column's values, from `COLUMN=VALUE` and the like of `COLUMN>=0.5`."""
    where: dict[str, list[str]] = {}
    for condition in conditions:
        column, equals, value = condition.partition("=")
        # A column's name loses its punctuation, so `stain!=HE` would ask for just the opposite.
        if equals and column.rstrip().endswith(_OTHER_SIGNS):
            raise SlideScoutError(
                f"The condition {condition!r} cannot be used: the signs are =, <, <=, > and >=. "
                "Give a condition for each value that you want."
            )
        if compared := re.fullmatch(rf"([^=]+?)({_COMPARISON.pattern})", condition):
            column, value = compared[1], compared[2].strip()
        elif not equals:
            raise SlideScoutError(
                f"The condition {condition!r} has no value. Write COLUMN=VALUE, or COLUMN>NUMBER "
                "in quotes."
            )
        where.setdefault(column, []).append(value)
    return where


def is_comparison(value: str) -> bool:
    """Whether a wanted value is the like of `>0.5` or `<=10%`."""
    return bool(_COMPARISON.fullmatch(value))


def number_in(text: str | None) -> float | None:
    """A label as a number, if it is one. It is read as written, so `10%` is 10."""
    found = re.fullmatch(_NUMBER, (text or "").strip())
    return found and float(found[1])


def satisfies(number: float | None, comparisons: Iterable[str]) -> bool:
    """Whether all of the comparisons hold."""
    parts = filter(None, map(_COMPARISON.fullmatch, comparisons))
    return number is not None and all(_OPERATORS[one[1]](number, _number(one)) for one in parts)


def _number(found: re.Match[str]) -> float:
    digits, percent = found.groups()[-2:]
    return float(digits) / (100 if percent else 1)


def in_words(values: Sequence[str]) -> str:
    """A slide must have one of several values, but meet all of several comparisons."""
    return (" and " if all(map(is_comparison, values)) else " or ").join(values)
