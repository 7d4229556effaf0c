"""The one field in which a scale is typed."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from engine.dashboard import parts
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.limits import read_mpp


def scale_field(
    label: str,
    value: float | None = None,
    *,
    placeholder: str = "A 20× scan is about 0.5",
    help: str | None = None,
    picture: bool = False,
) -> Callable[[], float | None]:
    """A field for µm per pixel, of a slide or else a query `picture`.

    Call the result for the scale, or None if the field is empty. It raises if the text is no
    scale, so that nothing goes ahead without what the user meant.
    """
    shown = "" if value is None else f"{value:.6g}"
    with st.container(gap="xxsmall"):
        # Not a number field, in which the browser drops a decimal comma.
        typed = st.text_input(
            f"{label}, in µm per pixel", shown, placeholder=placeholder, help=help
        )
        read = partial(read_mpp, typed, picture=picture) if typed != shown else lambda: value
        with suppress(SlideScoutError):
            if mpp := read():
                parts.remark(f"{mpp:.4g} µm per pixel is about {captions.magnification(mpp)}")
    return read
