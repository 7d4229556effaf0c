"""Widgets that choose among what the archive, or its machine, holds."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import streamlit as st

from engine.figures import captions
from engine.folders import is_hidden
from engine.records.slides import SlideInfo, spellings

_SUBFOLDERS_SHOWN = 2000


def column_values(slides: Iterable[SlideInfo], column: str) -> list[str]:
    """The different values of a label column, in order."""
    return distinct(slide.value(column) for slide in slides)


def other_columns(slides: Iterable[SlideInfo]) -> list[str]:
    """The label columns that these slides have beyond the usual ones, in order."""
    return sorted({column for slide in slides for column in slide.columns})


def learnable_columns(slides: Iterable[SlideInfo]) -> list[str]:
    """Those of them that can be learnt or scored."""
    return [column for column in other_columns(slides) if column != "split"]


def distinct(names: Iterable[str | None]) -> list[str]:
    """Names in order, with one spelling of each."""
    return [name for _, name in sorted(spellings(names).items())]


def choose_site(sites: Iterable[str | None], key: str) -> str | None:
    """A short list that narrows a view to one site, or leaves it at all of them."""
    return st.selectbox(
        "Site",
        distinct(sites),
        index=None,
        placeholder="Every site",
        label_visibility="collapsed",
        width=200,
        key=key,
        persist_state="session",
    )


def choose_slide(slides: Sequence[SlideInfo], *, key: str) -> SlideInfo:
    """A searchable list of slides that starts at the one named in the address."""
    by_id = {slide.slide_id: slide for slide in slides}
    names = list(by_id)
    asked = st.query_params.get("slide", "")
    chosen = st.selectbox(
        "Slide",
        names,
        index=names.index(asked) if asked in by_id else 0,
        format_func=lambda name: captions.joined(name, by_id[name].label),
        key=f"{key}-{asked}",
    )
    return by_id[chosen]


def choose_folder(label: str, *, key: str, help: str | None = None) -> Path | None:
    """A path on the server's machine, typed or reached by stepping through its folders."""
    typed = st.text_input(label, key=key, placeholder=str(Path.home() / "slides"), help=help)
    # "Copy as path" on Windows adds quotes.
    typed = typed.strip().strip('"')
    path = Path(os.path.expanduser(typed)).absolute() if typed else None  # noqa: PTH111
    here = path or Path.home()

    def step_to(folder: Path) -> None:
        st.session_state[key] = str(folder)
        st.session_state[f"{key}-inner"] = None

    with st.container(horizontal=True):
        st.button(
            "Up",
            icon=":material/arrow_upward:",
            key=f"{key}-up",
            on_click=step_to,
            args=[here.parent],
        )
        st.selectbox(
            "Folders inside it",
            _subfolders(here),
            index=None,
            placeholder="Step into a folder",
            label_visibility="collapsed",
            key=f"{key}-inner",
            on_change=lambda: step_to(here / (st.session_state[f"{key}-inner"] or "")),
        )
    return path


def _subfolders(folder: Path) -> list[str]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir() and not is_hidden(Path(entry))]
        return sorted(names, key=str.casefold)[:_SUBFOLDERS_SHOWN]
    return []
