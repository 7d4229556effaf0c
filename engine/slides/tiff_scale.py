"""The scale that a TIFF states, in whichever of the usual places."""

import re
from contextlib import suppress
from typing import Any

import tifffile
from defusedxml import ElementTree

_MICRONS = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0,
    "micrometer": 1.0, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6,
    "inch": 25_400.0, "nanometer": 1e-3, "meter": 1e6,
}  # fmt: skip
_BAD_STATEMENT = (ValueError, ZeroDivisionError, ElementTree.ParseError)


def in_microns(length: float, unit: str | None) -> float | None:
    """A length in any of the usual units, or None if the unit is none of them."""
    return length * _MICRONS[unit] if unit in _MICRONS else None


def stated_mpp(tiff: tifffile.TiffFile, page: Any) -> float | None:
    """Microns a pixel of `page`, from an Aperio description or the resolution tags."""
    with suppress(*_BAD_STATEMENT):
        # One file of an OME set is read page by page, but its XML still describes it.
        if tiff.series[0].kind != "ome":
            for _, size, mpp in _ome_images(tiff):
                if mpp and size == (page.imagewidth, page.imagelength):
                    return mpp
        return _from_aperio(page) or _from_tags(tiff, page)
    return None


def ome_scales(tiff: tifffile.TiffFile) -> list[float | None]:
    """What OME-XML states for each of tifffile's series, which leave out images with no pixels."""
    images, scales = _ome_images(tiff), []
    for series in tiff.series:
        own = series.name or "", (series.keyframe.imagewidth, series.keyframe.imagelength)
        at = next((at for at, image in enumerate(images) if image[:2] == own), None)
        scales.append(None if at is None else images.pop(at)[2])
    return scales


def _ome_images(tiff: tifffile.TiffFile) -> list[tuple[str, tuple[int, int], float | None]]:
    """The name, size and scale of each image."""
    images = []
    with suppress(*_BAD_STATEMENT):
        for image in ElementTree.fromstring(tiff.ome_metadata or "<OME/>").iterfind(".//{*}Image"):
            for pixels in image.iterfind("{*}Pixels"):
                size = int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0))
                length, unit = pixels.get("PhysicalSizeX", 0), pixels.get("PhysicalSizeXUnit", "µm")
                images.append((image.get("Name", ""), size, in_microns(float(length), unit)))
    return images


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
    return in_microns(length / pixels, unit)
