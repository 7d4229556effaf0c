"""What is laid over tissue: heat maps, masks and outlines."""

import numpy as np
from PIL import Image, ImageColor

from engine.arrays import Array
from engine.dashboard.strokes import rings_of
from engine.dashboard.theme import HEAT, QUERY
from engine.figures.drawing import data_url
from engine.geometry import Region, placement, transform_points
from engine.records.regions import SlideRegion

_HEAT_SIDE = 1024
_HEAT_OPACITY = (70, 170, 220, 255, 255)
"""For each colour of HEAT: tissue of no interest is left plain to see."""


def heat_picture(
    squares: Array, span: tuple[float, float] | None = None
) -> tuple[Image.Image, Region]:
    """Rows of centre x, centre y, side and value as colours, and the region that they cover.

    The colours cover `span`, or else the values' own range. It is clear between the squares.
    """
    centres, reach, values = squares[:, :2], squares[:, 2:3] / 2, squares[:, 3]
    corner = (centres - reach).min(axis=0)
    extent = (centres + reach).max(axis=0) - corner
    cell = max(2 * reach.min(), extent.max() / _HEAT_SIDE)
    size = np.maximum(np.rint(extent / cell), 1).astype(int)
    starts = np.minimum(np.rint((centres - reach - corner) / extent * size), size - 1).astype(int)
    ends = np.maximum(np.rint((centres + reach - corner) / extent * size), starts + 1).astype(int)

    low, high = span or (np.percentile(values, 5), values.max())
    levels = (values - low) / max(high - low, 1e-12)
    stops = np.linspace(0, 1, len(HEAT))
    channels = [*np.array([ImageColor.getrgb(colour) for colour in HEAT]).T, _HEAT_OPACITY]
    colours = np.column_stack([np.interp(levels, stops, channel) for channel in channels])
    pixels = np.zeros((size[1], size[0], 4), np.uint8)
    # Large squares first, so that they hide no finer ones.
    for row in np.lexsort((values, -reach[:, 0])):
        pixels[starts[row, 1] : ends[row, 1], starts[row, 0] : ends[row, 0]] = colours[row]
    x, y = (corner + extent / 2).tolist()
    return Image.fromarray(pixels), Region(x, y, *extent.tolist())


def mask_picture(mask: Array, colour: str) -> Image.Image:
    """A mask in one colour, clear where it is False."""
    picture = Image.new("RGB", mask.shape[::-1], colour)
    picture.putalpha(Image.fromarray(np.where(mask, 150, 0).astype(np.uint8)))
    return picture


def outline_picture(place: SlideRegion) -> str:
    """The address of a picture to lay on a place's crop. It veils what is beyond the outline."""
    zoom = 400 / max(place.region.width, place.region.height)
    width, height = place.region.width * zoom, place.region.height * zoom
    to_picture = np.linalg.inv(placement(place.region, (width, height)))
    rings = (transform_points(to_picture, ring) for ring in rings_of(place))
    edges = "".join(f"M{' '.join(f'{x:.1f},{y:.1f}' for x, y in ring)}Z" for ring in rings)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.1f}" height="{height:.1f}" '
        f'viewBox="0 0 {width:.1f} {height:.1f}">'
        f'<path d="M0,0H400V400H0Z{edges}" fill="#f0f0f0" opacity=".75" fill-rule="evenodd"/>'
        f'<path d="{edges}" fill="none" stroke="{QUERY}" stroke-width="2.5"/></svg>'
    )
    return data_url(svg.encode(), "svg+xml")
