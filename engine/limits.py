"""The inputs accepted: the largest of each kind, and what can be a scale."""

import re

from engine.errors import SlideScoutError
from engine.naming import folded

MAX_UPLOAD_MB = 2048
MAX_QUERY_PIXELS = 100_000_000
MAX_TABLE_ROWS = 1_000_000
MAX_HITS = 1000
LARGEST_SEED = 2**32 - 1
MPP_RANGE = (0.02, 18.0)
"""The scales, in µm/px, that a user may state for a slide. At the coarsest, a cell is one pixel."""
MPP_AT_1X = 10.0

_COARSEST_PICTURE = 100.0
"""A query may be a screenshot of a whole section."""
_OBJECTIVES = (10, 20, 25, 40, 50, 60, 63, 80, 100)
"""Powers that get typed for a scale. The lower ones, 2 to 5, are also everyday scales."""
_NUMBER = r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)"
_SCALE = re.compile(rf"{_NUMBER} ?(?:mpp|(?:[uμ]m|microns?)(?: ?(?:/|per) ?(?:px|pixel))?)?")
_POWER = re.compile(r"[x×] ?([1-9]\d{0,2}(?:[.,]\d+)?)|([1-9]\d{0,2}(?:[.,]\d+)?) ?[x×]")


def check_range(name: str, number: float, least: float, most: float) -> None:
    """Refuse a setting that is out of range."""
    if not least <= number <= most:
        raise SlideScoutError(f"The {name} cannot be {number}. Give {least:,} to {most:,}.")


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy or PyTorch would."""
    check_range("seed", seed, 0, LARGEST_SEED)


def check_hit_count(k: int) -> None:
    """Refuse a number of hits that cannot be given."""
    if not 1 <= k <= MAX_HITS:
        raise SlideScoutError(f"{k} hits cannot be listed. Ask for 1 to {MAX_HITS:,}.")


def check_mpp(mpp: float | None, what: str = "The scale", *, picture: bool = False) -> None:
    """Refuse a number that is not the µm/px of a slide, or else of a query `picture`."""
    if mpp is None:
        return
    if mpp in _OBJECTIVES:
        raise _magnification_error(what, f"{mpp:g}", mpp)
    low, high = MPP_RANGE[0], _COARSEST_PICTURE if picture else MPP_RANGE[1]
    if not low <= mpp <= high:
        raise SlideScoutError(
            f"{what} is {mpp:g} µm/px. Give a value from {low:g} to {high:g}: "
            "a 20x scan is about 0.5."
        )


def read_mpp(text: str, what: str = "The scale", *, picture: bool = False) -> float | None:
    """The µm/px in text, with a decimal point or comma and perhaps its unit. None if blank."""
    text = folded(text)
    if not text:
        return None
    if power := _POWER.fullmatch(text):
        raise _magnification_error(what, text, float((power[1] or power[2]).replace(",", ".")))
    scale = _SCALE.fullmatch(text)
    if not scale:
        raise SlideScoutError(f"{what} is {text[:40]!r}. Give µm per pixel, such as 0.25.")
    mpp = float(scale[1].replace(",", "."))
    check_mpp(mpp, what, picture=picture)
    return mpp


def _magnification_error(what: str, given: str, power: float) -> SlideScoutError:
    # Not converted, since scanners at one power differ twofold, and a screenshot has any zoom.
    return SlideScoutError(
        f"{what} is {given}, which looks like a magnification. Give µm per pixel: "
        f"a {power:g}x scan is about {MPP_AT_1X / power:.2g}."
    )
