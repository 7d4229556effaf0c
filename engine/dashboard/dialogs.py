"""Dialogs that stay open when a job ends.

Drawing the page again closes any dialog, with all that was typed into it. So the job bar must know
of one, and Streamlit does not tell.
"""

from collections.abc import Callable
from functools import wraps
from typing import Literal, ParamSpec

import streamlit as st

Call = ParamSpec("Call")

_OPEN = "dialog_open"


def dialog(
    title: str, *, width: Literal["small", "medium", "large"] = "small"
) -> Callable[[Callable[Call, None]], Callable[Call, None]]:
    """Use it in place of `st.dialog`. The page is drawn again when the dialog is closed."""

    def decorate(content: Callable[Call, None]) -> Callable[Call, None]:
        shown = st.dialog(title, width=width, on_dismiss=note_closed)(content)  # noqa: TID251

        @wraps(content)
        def show(*args: Call.args, **kwargs: Call.kwargs) -> None:
            st.session_state[_OPEN] = True
            shown(*args, **kwargs)

        return show

    return decorate


def is_open() -> bool:
    """Whether this visitor has a dialog open."""
    return bool(st.session_state.get(_OPEN))


def note_closed() -> None:
    """Record that no dialog is open."""
    st.session_state[_OPEN] = False
