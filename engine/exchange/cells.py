"""Reading the cells that are more than text: scales, splits, sites and signs."""

import re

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
_INSTITUTION = re.compile(r"hospital|clinic|universit|institut|cent(er|re)\b|\blab\b")
# Whole words, and then the beginnings of words. No abbreviation is safe: GI is a hospital too.
_ANATOMY = re.compile(
    r"\b(c\d\d\.\d|anus|anal|arm|bile|blood|bone|bowel|brain|breast|ear|eye|gut|head|heart|leg|lip"
    r"|liver|lung|mouth|neck|nerve|node|nose|oral|renal|skin|soft tissue|throat|tongue)s?\b|\b(?:"
    r"abdom|adren|append|axill|biliar|bladder|bronch|ca?ecum|cereb|cervi|colon|colorect|cutan|duoden"
    r"|endocrin|endometr|fallop|gallbl|gastr|genito|gyna?ec|ha?emat|hepat|ileum|intestin|jejun|kidney"
    r"|laryn|lymph|mamma|marrow|mediastin|melanoc|mening|muscle|nas[ao]|o?esophag|oment|ovar|pancrea"
    r"|parathy|parotid|pelvi|penis|periton|pharyn|pituit|placent|pleur|prostat|pulmon|rect[aou]"
    r"|salivar|sigmoid|spleen|stomach|test[ei]s|thora|thym|thyroid|tonsil|ureter|urethr|urin|uter|vagin"
    r"|vulv)"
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


def is_anatomy(cell: str) -> bool:
    """Whether a cell can only be a part of the body, or the TCGA's project on one."""
    text = folded(cell).replace("_", " ")
    is_project = len(cell) > 2 and tcga.site_of_project(cell)  # OV is a hospital too.
    return bool(is_project or (_ANATOMY.search(text) and not _INSTITUTION.search(text)))


def is_code(cell: str) -> bool:
    """Whether a cell is a number or an abbreviation, and no word."""
    return len(cell) < 3 or cell.isupper() or any(map(str.isdigit, cell))
