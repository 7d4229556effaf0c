"""The files that could not be added."""

from collections.abc import Sequence

import streamlit as st

from engine.archive import Archive
from engine.dashboard import parts
from engine.dashboard.paging import page_of
from engine.records.slides import Failure

_A_PAGE = 20
_PICTURE_WIDTH = 130


def show_failures(archive: Archive, failures: Sequence[Failure], words: str) -> None:
    """Each failure that holds those words, with its cause and a way to take it off the list."""
    if not failures:
        parts.empty_state("No failures", "Files that cannot be added are listed here, with why.")
        return
    found = [one for one in failures if words.casefold() in f"{one.path} {one.error}".casefold()]
    if not found:
        parts.empty_state("No failure matches", "Try fewer or shorter words.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.remark(
            "Once a file is mended, add its folder again. Finished slides are skipped. "
            "Dismissing leaves the file as it is."
        )
        if len(found) > 1:
            paths = [failure.path for failure in found]
            st.button(
                f"Dismiss all {len(found):,}", on_click=archive.dismiss_failures, args=[paths]
            )
    rows = st.container(gap="xsmall")
    # The scenes of one file share its path.
    for number, failure in enumerate(page_of(found, _A_PAGE, key=f"failures-{words}")):
        with rows, st.container(horizontal=True, vertical_alignment="center", wrap=False):
            if failure.picture:
                with st.container(border=True, width=_PICTURE_WIDTH):
                    st.image(failure.picture, "As it was read", width="stretch")
            parts.notice(failure.error, "error")
            key = f"dismiss-failure-{number}-{failure.path}"
            st.button("Dismiss", key=key, on_click=archive.dismiss_failures, args=[failure.path])
