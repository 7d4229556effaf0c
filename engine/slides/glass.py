"""Where a Hamamatsu scan lies on its glass, from whose middle NDP.view counts."""

import struct
from pathlib import Path

import numpy as np
import tifffile

from engine.arrays import Array

_OFFSET_TAGS = (65422, 65423)
_NANOMETRES_IN: dict[int, float] = {tifffile.RESUNIT.CENTIMETER: 1e7, tifffile.RESUNIT.INCH: 2.54e7}


def glass_to_pixels(path: Path) -> Array | None:
    """The 3 x 3 matrix from nanometres on the glass to level 0, if the file states enough."""
    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            middle = np.array([page.tags[tag].value for tag in _OFFSET_TAGS], float)
            zoom = np.divide(page.resolution, _NANOMETRES_IN[page.resolutionunit])
            size = np.array([page.imagewidth, page.imagelength])
    except (OSError, LookupError, ValueError, struct.error):
        return None
    matrix = np.diag([*zoom, 1])
    matrix[:2, 2] = size / 2 - middle * zoom
    return matrix
