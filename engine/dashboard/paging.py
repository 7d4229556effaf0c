"""Showing a long list a page at a time."""

import math
from collections.abc import Sequence
from typing import TypeVar

import streamlit as st

Item = TypeVar("Item")


def page_of(items: Sequence[Item], size: int, *, key: str) -> Sequence[Item]:
    """The chosen page of `items`, with page buttons if there is more than one."""
    start = page_start(len(items), size, key=key)
    return items[start : start + size]


def page_start(count: int, size: int, *, key: str) -> int:
    """How many of `count` items come before the chosen page, for a list too long to load."""
    pages = math.ceil(count / size)
    if pages < 2:
        return 0
    return size * (st.pagination(pages, key=f"{key}-page-of-{pages}", persist_state="session") - 1)
