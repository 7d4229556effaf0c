"""Which image in a TIFF is the scan. The label and the overview beside it can name a patient."""

import re
from typing import Any

import tifffile

from engine.errors import SlideScoutError
from engine.slides import refusals

# A whole name or line of a description, so that a scan called "macro metastasis" stays a scan.
# Converters put the file's name first, and Aperio puts the size last.
_NOT_THE_SCAN = re.compile(
    r"(.* - )?(label|macro|thumbnail|overview|map|probability)([ _]image)?( \d+x\d+)?",
    re.IGNORECASE,
)
_MACRO_SUBFILE_TYPE = 9


def scan_levels(tiff: tifffile.TiffFile, name: str) -> list[Any]:
    """The resolutions of the scan, as tifffile's series, from the finest."""
    if not tiff.series:
        raise refusals.damaged(name, "it holds no image")
    scans = list(filter(_may_be_scan, tiff.series))
    if not scans:
        raise SlideScoutError(
            f"{name} holds only a label, an overview or a thumbnail. Export the scan itself."
        )
    # tifffile takes any page of the right size for a level.
    return list(filter(_may_be_scan, max(scans, key=_likeness_to_scan).levels))


def _may_be_scan(series: Any) -> bool:
    page = series.keyframe
    names = (series.name, page.tags.valueof("PageName"), *page.description.splitlines())
    return page.subfiletype != _MACRO_SUBFILE_TYPE and not any(
        _NOT_THE_SCAN.fullmatch(str(name).strip()) for name in names
    )


def _likeness_to_scan(series: Any) -> tuple[bool, int]:
    """A small scan can have fewer pixels than an unmarked overview, but scanners tile only it."""
    page = series.keyframe
    return page.is_tiled and not page.is_reduced, page.imagewidth * page.imagelength
