"""The scale that a TIFF states, in whichever of the usual places."""

import re
from typing import Any

import tifffile
from defusedxml import ElementTree

_MICRONS = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0,
    "micrometer": 1.0, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6,
    "inch": 25_400.0,
}  # fmt: skip


def stated_mpp(tiff: tifffile.TiffFile, page: Any) -> float | None:
    """Microns a pixel of `page`, from OME-XML, an Aperio description or the resolution tags."""
    try:
        return _from_ome(tiff, page) or _from_aperio(page) or _from_tags(tiff, page)
    except (ValueError, ZeroDivisionError, ElementTree.ParseError):
        return None


def _from_ome(tiff: tifffile.TiffFile, page: Any) -> float | None:
    if not tiff.ome_metadata:
        return None
    for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"):
        if pixels.get("SizeX") == str(page.imagewidth):
            unit = pixels.get("PhysicalSizeXUnit", "µm")
            return float(pixels.get("PhysicalSizeX", 0)) * _MICRONS.get(unit, 0)
    return None


def _from_aperio(page: Any) -> float | None:
    # AppMag is no substitute: scans called 20x range from 0.23 to 0.5 microns a pixel.
    stated = re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description)
    return float(stated[1].replace(",", ".")) if stated else None


def _from_tags(tiff: tifffile.TiffFile, page: Any) -> float | None:
    pixels, length = page.tags.valueof("XResolution", (1, 1))
    unit = getattr(page.resolutionunit, "name", "").lower()
    if unit == "none":
        unit = (tiff.imagej_metadata or {}).get("unit")
    elif pixels == length:
        return None
    return _MICRONS[unit] * length / pixels if unit in _MICRONS else None
