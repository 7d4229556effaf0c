"""The images that a TIFF stores, before it is known which are scenes and which their levels."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tifffile

from engine.slides.scenes import is_accessory
from engine.slides.tiff_scale import ome_scales, stated_mpp

_MACRO_SUBFILE_TYPE = 9
_APERIO_REDUCTION = re.compile(r"[^;|]*-> ?\d+x\d+")


@dataclass(frozen=True, eq=False)
class TiffImage:
    """`levels` go from fine to coarse. Each is a page, or three that hold red, green and blue.

    They are the middle of so many `planes`. Padded levels have `downsamples`, by their number.
    """

    levels: list[list[Any]]
    page: Any
    """The page whose tags describe level 0."""
    mpp: float | None
    name: str = ""
    planes: int = 1
    is_reduced: bool = False
    """Whether the file calls it a reduction of another image."""
    downsamples: Mapping[int, float] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return int(self.page.imagewidth), int(self.page.imagelength)

    @property
    def area(self) -> int:
        return math.prod(self.size)


def stored_images(tiff: tifffile.TiffFile) -> list[TiffImage]:
    """In the file's order, without those that are marked as labels and the like."""
    # tifffile sorts such pages by size and position alone, and so takes scenes for levels.
    if not tiff.series or tiff.series[0].kind in ("generic", "uniform", "svs"):
        return list(_from_pages(tiff))
    scales = ome_scales(tiff)
    return [
        image
        for series, mpp in zip(tiff.series, scales, strict=True)
        if _may_be_scan(series.keyframe, series.name)
        for image in _from_series(series, mpp or stated_mpp(tiff, series.keyframe))
    ]


def _from_pages(tiff: tifffile.TiffFile) -> Iterator[TiffImage]:
    for top in [page.aspage() for page in tiff.pages]:
        for page in (top, *(below.aspage() for below in top.pages or ())):
            # An Aperio file's thumbnail, label and macro need bear no mark, but are never tiled.
            is_aside = tiff.is_svs and tiff.pages.first.is_tiled and not page.is_tiled
            if page.shape and _may_be_scan(page) and not is_aside:
                is_reduced = page.is_reduced or page.imagewidth < top.imagewidth
                if page.is_svs and page.index and _APERIO_REDUCTION.match(page.description):
                    is_reduced = is_reduced or page.imagewidth < tiff.pages.first.imagewidth
                yield TiffImage([[page]], page, stated_mpp(tiff, page), is_reduced=is_reduced)


def _from_series(series: Any, mpp: float | None) -> Iterator[TiffImage]:
    page, name = series.keyframe, series.name or ""
    # tifffile takes any page of the right size for a level.
    levels = [level for level in series.levels if _may_be_scan(level.keyframe, level.name)]
    if series.kind == "shaped" and series.axes[0] in "QI" and page.samplesperpixel >= 3:
        # The file does not say that these pages are focal planes.
        for number in range(len(series.pages)):
            yield TiffImage([[level.pages[number]] for level in levels], page, mpp, name)
        return
    chosen = [_middle_pages(level) for level in levels]
    planes = len(series.pages) // len(chosen[0])
    yield TiffImage(chosen, page, mpp, name, planes, page.is_reduced)


def _middle_pages(series: Any) -> list[Any]:
    """The page to read, or those that hold its channels, from the middle of any stack."""
    outer = len(series.shape) - len(series.keyframe.shape)
    numbers = np.arange(math.prod(series.shape[:outer])).reshape(series.shape[:outer])
    chosen = numbers[
        tuple(
            slice(None) if axis == "C" else length // 2
            for axis, length in zip(series.axes, numbers.shape, strict=False)
        )
    ]
    return [series.pages[int(number)] for number in np.ravel(chosen)]


def _may_be_scan(page: Any, name: str | None = None) -> bool:
    names = (name, page.tags.valueof("PageName"), *page.description.splitlines())
    is_marked = page.subfiletype == _MACRO_SUBFILE_TYPE or page.is_mask
    return not is_marked and not any(map(is_accessory, names))
