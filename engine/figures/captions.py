"""Scales, sizes and angles in a pathologist's words."""

import math

from engine.geometry import Region
from engine.limits import MPP_AT_1X

NO_LABEL = "No diagnosis"
UNREADABLE = "Its file cannot be read"
NO_PIXELS = "No pixels: a map of its patches"
BY_LABEL = "Ranked with its label"


def joined(*parts: str | None) -> str:
    """The parts that are there, on one line."""
    return " · ".join(filter(None, parts))


def magnification(mpp: float) -> str:
    """The objective that gives about this scale: 0.5 µm/px is 20×."""
    return f"{float(f'{MPP_AT_1X / mpp:.2g}'):g}×"


def turn(region: Region) -> str:
    """How far a region is turned, from -180° to 180°, and whether it is mirrored."""
    degrees = 180 - (180 - round(region.angle)) % 360
    return f"{degrees}°{' mirrored' if region.mirrored else ''}".replace("-", "−")


def extent(region: Region, mpp: float | None) -> str:
    """A region's width and height, in pixels if the slide's scale is unknown."""
    if mpp is None:
        return f"{region.width:,.0f} × {region.height:,.0f} px"
    width, height = region.width * mpp, region.height * mpp
    if max(width, height) < 1000:
        return f"{width:.0f} × {height:.0f} µm"
    return f"{width / 1000:.2f} × {height / 1000:.2f} mm"


def scale_bar(microns: float) -> tuple[float, str]:
    """A round length for a picture of that width: its share of the width, and its name."""
    longest = 0.45 * microns
    decade = 10.0 ** math.floor(math.log10(longest))
    length = decade * max((step for step in (2, 5) if step * decade <= longest), default=1)
    return length / microns, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
