"""Reading the cells that are more than text: scales, splits, sites and signs."""

import re
from collections.abc import Collection

from engine.errors import SlideScoutError
from engine.exchange import tcga
from engine.limits import read_mpp
from engine.naming import folded

_ROUNDED_BY_EXCEL = re.compile(r"\d([.,]\d+)?E\+\d\d")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_INSTITUTION = re.compile(
    r"hospital|clinic|universit|institut|\b(site|cent(er|re)|lab)(\b|[\d_])", re.IGNORECASE
)
_CODE = re.compile(r"[A-Za-z]{0,4}[-_ ]?\d+[A-Za-z]?|[A-Z]{1,5}")
# Anatomy that is as short as a code: ICD-O topography, abbreviations and organs in capitals.
_ANATOMY = re.compile(
    r"C\d\d\.\d|GI|GIT|GU|GYN|LN|BM|CNS|ENT|HN|HPB|[RL][UML]L|ANUS|BONE|BOWEL|BRAIN|COLON|EYE|HEAD"
    r"|HEART|ILEUM|LIVER|LUNG|LYMPH|NECK|NODE|ORAL|OVARY|RENAL|SKIN|VULVA"
)


def is_plus(cell: str) -> bool:
    """Whether a cell is a positive result of a stain, such as `+`, `++` or `3+`."""
    return bool(re.fullmatch(r"[123]?\++", folded(cell)))


def has_lost_digits(cell: str) -> bool:
    """Whether a cell is a long number that Excel rounded on saving, as in `1.23457E+11`."""
    return bool(_ROUNDED_BY_EXCEL.fullmatch(cell))


def parse_mpp(cell: str) -> float | None:
    """A plausible scale in µm per pixel, with a decimal point or comma and perhaps its unit."""
    try:
        return read_mpp(cell)
    except SlideScoutError:
        return None


def parse_split(cell: str) -> str | None:
    """`train`, `val` or `test`, however the cell spells it."""
    return _SPLITS.get(re.sub(r"[\W_]+|set$", "", folded(cell)))


def are_hospitals(values: Collection[str]) -> bool:
    """Whether the distinct values of a `site` column are institutions and not anatomy."""
    if not values or any(_ANATOMY.fullmatch(value) for value in values):
        return False
    if all(tcga.site_of_project(value) for value in values):
        return False
    likely = sum(bool(_CODE.fullmatch(value) or _INSTITUTION.search(value)) for value in values)
    return likely > len(values) / 2
