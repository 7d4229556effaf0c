"""The small parts that pages are made of.

Most of Streamlit's elements read their text as Markdown. Names, labels and error messages hold
users' text, so they go through these functions, which keep it as it is.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st

from engine.dashboard import wording
from engine.dashboard.remedies import REMEDIES
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.notes import worded
from engine.records.slides import SlideInfo

Tone = Literal["plain", "good", "warning", "error"]

_NOTES_SHOWN = 200
_CODE = re.compile(r"`((?:slidescout |--)[^`]+|split|train|val|test)`")


def literal(text: str) -> str:
    """Users' text for a widget that can only take Markdown."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def key_of(name: str) -> str:
    """Users' text as part of a widget's key, which becomes a CSS class."""
    return name.encode().hex()


def heading(title: str, detail: str = "", *, level: int = 1, generated: bool = False) -> None:
    """A heading with a quieter remark beside it."""
    st.html(
        f'<div class="ss-heading"><h{level} title="{escape(title)}">{escape(title)}</h{level}>'
        f'<span title="{escape(detail)}">{escape(detail)}</span>{generated_tag(generated)}</div>'
    )


def slide_heading(slide: SlideInfo, *details: str | None) -> None:
    """A slide's diagnosis, name and origin, for the top of a viewer."""
    detail = captions.joined(slide.slide_id, wording.origin_of(slide), *details)
    heading(slide.label or captions.NO_LABEL, detail, level=3, generated=slide.generated)


def view_switch(
    views: Sequence[str],
    key: str,
    default: str | None = None,
    format_func: Callable[[str], str] = str,
) -> str:
    """The row of buttons that chooses what a page shows. The choice outlasts a change of page."""
    return st.segmented_control(
        "View",
        views,
        default=default or views[0],
        format_func=format_func,
        required=True,
        label_visibility="collapsed",
        key=key,
        persist_state="session",
    )


def notice(text: str, tone: Tone = "plain") -> None:
    """A message in a tinted box."""
    role = "alert" if tone == "error" else "status"
    st.html(f'<div class="ss-notice ss-{tone}" role="{role}">{_with_code(text)}</div>')


def remark(text: str) -> None:
    """A line of small print."""
    st.html(f'<div class="ss-remark">{_with_code(text)}</div>')


def bullet_list(lines: Iterable[str]) -> None:
    """A list, cut short if it is very long."""
    lines = list(lines)
    if len(lines) > _NOTES_SHOWN:
        lines[_NOTES_SHOWN:] = [f"and {len(lines) - _NOTES_SHOWN:,} more"]
    items = "".join(f"<li>{_with_code(line)}</li>" for line in lines)
    st.html(f'<ul class="ss-list">{items}</ul>')


def empty_state(title: str, advice: str) -> None:
    """What a page says when it has nothing to show, and what to do about it."""
    st.html(f'<div class="ss-empty"><h2>{escape(title)}</h2><p>{escape(advice)}</p></div>')


def no_pixels() -> None:
    """What stands in for the viewer when a slide came as a feature file."""
    empty_state(
        "This slide has no pixels",
        "It was added as a feature file, which is enough to find similar cases. "
        "To see its tissue, import it again with the folder of its slide.",
    )


@contextmanager
def showing_errors() -> Iterator[None]:
    """Show an error that the user can mend as a message, and go on with the page."""
    try:
        yield
    except SlideScoutError as error:
        notice(str(error), "error")


def generated_tag(generated: bool) -> str:
    """The HTML that says that tissue was drawn by a program, if it was."""
    if not generated:
        return ""
    return '<span class="ss-generated" title="Drawn by a program: not real tissue">generated</span>'


def _with_code(text: str) -> str:
    """Text as HTML, with the commands and column values that the engine quotes set as code."""
    return _CODE.sub(r"<code>\1</code>", escape(worded(text, REMEDIES)))
