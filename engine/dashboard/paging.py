"""Showing a long list a page at a time."""

import math
from collections.abc import Sequence
from typing import TypeVar

import streamlit as st

Item = TypeVar("Item")


def page_of(items: Sequence[Item], size: int, *, key: str) -> Sequence[Item]:
    """The chosen page of `items`, with page buttons if there is more than one."""
    pages = math.ceil(len(items) / size)
    if pages < 2:
        return items
    page = st.pagination(pages, key=f"{key}-page-of-{pages}", persist_state="session")
    return items[(page - 1) * size : page * size]
