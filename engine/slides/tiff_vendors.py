"""Vendors' TIFFs whose XML tells which page is what: Leica's, Philips's and Ventana's."""

import math
import re
from collections import defaultdict
from typing import Any

import tifffile
from defusedxml import ElementTree

from engine.slides import refusals
from engine.slides.scenes import is_accessory, is_overview
from engine.slides.tiff_images import TiffImage

_PHILIPS_SPACING = (
    ".//DataObject[@ObjectType='PixelDataRepresentation']/Attribute[@Name='DICOM_PIXEL_SPACING']"
)
_VENTANA_OVERLAP = re.compile(r'\bOverlap[XY]="-?[0.]*[1-9]')
_TRESTLE_OVERLAP = re.compile(r"\bOverlapsXY=[ 0]*[1-9]")
_COARSEST_WHOLE_GLASS_SCAN = 4.0


def vendor_scans(tiff: tifffile.TiffFile) -> list[TiffImage] | None:
    """The scenes that the file's own account lists, or None if it has no such account."""
    first = tiff.pages.first
    if first.description.rstrip().endswith("</scn>"):
        return _leica(tiff)
    if tiff.is_philips:
        return _philips(tiff)
    return _ventana(tiff) if "<iScan" in _xmp(first) else None


def check_stitched(tiff: tifffile.TiffFile, name: str) -> None:
    """Refuse a file whose tiles overlap: laid side by side, they would stretch the tissue."""
    first = tiff.pages.first
    pages = _pages(tiff) if "<iScan" in _xmp(first) else []
    if _TRESTLE_OVERLAP.search(first.description) or any(
        _VENTANA_OVERLAP.search(_xmp(page)) for page in pages
    ):
        remedy = "Export it from the scanner's software as TIFF or DICOM."
        raise refusals.unreadable(name, "overlapping tiles in a layout of its own", remedy)


def _leica(tiff: tifffile.TiffFile) -> list[TiffImage]:
    images, of_whole_glass = [], []
    for collection in ElementTree.fromstring(tiff.pages.first.description).iterfind(
        "{*}collection"
    ):
        for element in collection.iterfind("{*}image"):
            if not is_accessory(element.get("name")):
                view = element.find("{*}view")
                images.append(image := _leica_image(tiff, element, int(view.get("sizeX"))))
                if all(view.get(side) == collection.get(side) for side in ("sizeX", "sizeY")):
                    of_whole_glass.append(image)
    scales = [image.mpp for image in images]
    macros = [one for one in of_whole_glass if (one.mpp or 0) > _COARSEST_WHOLE_GLASS_SCAN]
    return [one for one in images if one not in macros and not is_overview(one.mpp, scales)]


def _leica_image(tiff: tifffile.TiffFile, element: Any, nanometres: int) -> TiffImage:
    stacks: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    listed = element.iterfind("{*}pixels/{*}dimension")
    for one in sorted(listed, key=lambda one: int(one.get("c", 0))):
        stacks[int(one.get("r", 0))][int(one.get("z", 0))].append(tiff.pages[int(one.get("ifd"))])
    levels = [stack[sorted(stack)[len(stack) // 2]] for _, stack in sorted(stacks.items())]
    page = levels[0][0]
    return TiffImage(levels, page, nanometres / 1000 / page.imagewidth, planes=len(stacks[0]))


def _philips(tiff: tifffile.TiffFile) -> list[TiffImage]:
    """Levels are padded to whole tiles, so only their spacing tells how much they are reduced."""
    listed = ElementTree.fromstring(tiff.pages.first.description).iterfind(_PHILIPS_SPACING)
    spacings = sorted(float(one.text.split()[-1].strip('"')) for one in listed)
    tiled = [page for page in _pages(tiff) if page.is_tiled]
    pages = [page for page in tiled if not page.description.startswith(("Macro", "Label"))]
    downsamples = {at: round(one / spacings[0]) for at, one in enumerate(spacings) if at}
    levels = [[page] for page in pages[: max(len(spacings), 1)]]
    mpp = 1000 * spacings[0] if spacings else None
    return [TiffImage(levels, pages[0], mpp, downsamples=downsamples)]


def _ventana(tiff: tifffile.TiffFile) -> list[TiffImage] | None:
    stated = {
        float(power[1]): page
        for page in _pages(tiff)
        if (power := re.search(r"\blevel=\d+ .*\bmag=([\d.]+)", page.description))
    }
    if not stated:
        return None
    powers = sorted(stated, reverse=True)
    # The stated power is rounded at the coarse end, as in 0.156.
    downsamples = {
        at: 2 ** round(math.log2(powers[0] / powers[at])) for at in range(1, len(powers))
    }
    scale = re.search(r'\bScanRes="([\d.]+)"', _xmp(tiff.pages.first))
    levels, mpp = [[stated[power]] for power in powers], float(scale[1]) if scale else None
    return [TiffImage(levels, levels[0][0], mpp, downsamples=downsamples)]


def _pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    return [page.aspage() for page in tiff.pages]


def _xmp(page: Any) -> str:
    packet = page.tags.valueof("XMP", "")
    return packet.decode(errors="replace") if isinstance(packet, bytes) else str(packet)
