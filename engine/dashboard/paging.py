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
    """How many of `count` items come before the chosen page, for a list too long to load.

    The page stays as the list shrinks or grows. Put any filter into the `key`.
    """
    pages, key = math.ceil(count / size), f"{key}-page"
    if pages < 2:
        return 0
    if st.session_state.get(key, 1) > pages:
        st.session_state[key] = pages
    return size * (st.pagination(pages, key=key, persist_state="session") - 1)
