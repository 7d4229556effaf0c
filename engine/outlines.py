"""Shapes as they were drawn, holes included. An outline is well-known text, in level-0 pixels."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from engine.arrays import Array
from engine.geometry import Region, placement, transform_points


def area_of(polygons: Sequence[Sequence[Array]]) -> shapely.Geometry:
    """What polygons cover, each given as its outer ring and then its holes. Rings may cross."""
    parts = []
    for outer, *holes in (map(_filled, rings) for rings in polygons):
        # ASAP's holes belong to no one shape, and an island may lie within one.
        cut_out = shapely.union_all([hole for hole in holes if not hole.covers(outer)])
        parts.append(outer.difference(cut_out))
    return shapely.union_all(parts)


def outline_of(area: shapely.Geometry, region: Region) -> str | None:
    """The area's outline, or None if it is just the rectangle round it."""
    is_rectangle = area.area > 0.999 * region.width * region.height
    return None if is_rectangle else str(shapely.to_wkt(area, rounding_precision=1))


def shape_of(outline: str | None, region: Region) -> shapely.Geometry:
    """The area within an outline, or the region if there is none."""
    return shapely.from_wkt(outline) if outline else shapely.Polygon(region.corners)


def distances_to(outline: str | None, region: Region, points: Array) -> Array:
    """Zero for points within the outline, or the region if there is none.

    Only if no point is within are the others' distances worked out; else they are infinite.
    """
    area = shape_of(outline, region)
    shapely.prepare(area)
    if (within := shapely.contains_xy(area, points[:, 0], points[:, 1])).any():
        return np.where(within, 0.0, np.inf)
    return np.asarray(shapely.distance(area, shapely.points(points)))


def outline_mask(outline: str, region: Region, size: tuple[int, int]) -> Array:
    """The pixels within an outline, in a `size` (width, height) picture of the region."""
    to_picture = np.linalg.inv(placement(region, size))
    rings = shapely.get_rings(shapely.get_parts(shapely.from_wkt(outline)))
    corners = [transform_points(to_picture, shapely.get_coordinates(ring)) for ring in rings]
    mask = np.zeros(size[::-1], np.uint8)
    cv2.fillPoly(mask, [(ring - 0.5).round().astype(np.int32) for ring in corners], 1)
    return mask.astype(bool)


def smallest_rectangle(area: shapely.Geometry, near_angle: float = 0.0) -> Region | None:
    """Of the four ways to stand the rectangle, this gives the one closest to `near_angle`."""
    if area.area < 1e-3:
        return None
    # Centred, since the envelope loses precision far from the origin.
    points = shapely.get_coordinates(area)
    centre = points.mean(axis=0)
    envelope = shapely.oriented_envelope(shapely.linestrings(points - centre))
    corners = shapely.get_coordinates(envelope)[:4]
    along, down = corners[1] - corners[0], corners[2] - corners[1]
    width, height = math.hypot(*along), math.hypot(*down)
    angle = math.degrees(math.atan2(along[1], along[0]))
    quarter_turns = round((near_angle - angle) / 90)
    if quarter_turns % 2:
        width, height = height, width
    x, y = centre + corners.mean(axis=0)
    values = (x, y, width, height, angle + 90 * quarter_turns)
    # Rounding drops the noise of the arithmetic, so that an exported hit comes back equal.
    x, y, width, height, angle = (round(float(value), 6) + 0.0 for value in values)
    return Region(x, y, width, height, angle)


def _filled(ring: Array) -> shapely.Geometry:
    # Scanners' and hands' outlines often cross themselves, which no set operation accepts.
    polygon = shapely.Polygon(ring if len(ring) >= 3 else None)
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)
