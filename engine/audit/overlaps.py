"""Checking a proposal against the pixels, and finding what the two slides share."""

from dataclasses import dataclass

import cv2
import numpy as np
from shapely import Point, Polygon, shortest_line

from engine.arrays import Array
from engine.audit.proposals import LikelyOverlap
from engine.errors import SlideScoutError
from engine.geometry import Region, frame_corners, nearest_region, placement, transform_points
from engine.records.audits import Twins
from engine.records.slides import SlideRecord
from engine.regions.verification import Alignment, verify
from engine.sets.scales import levels_of
from engine.slides.query import prepare_query, shrunk_size
from engine.slides.slide import Slide

_WINDOW = 200
"""The side, in pixels as they are compared, of the square that is looked at."""
_NUCLEI_MPP = 2.0
_LONGEST_STEP = 4
_SPOTS = 3
_NARROWEST = 40
_FLAT = 3
"""Filling varies by no more than so many grey levels, even after compression."""


@dataclass(frozen=True)
class Scan:
    """A slide's record and its open file."""

    record: SlideRecord
    slide: Slide

    @property
    def frame(self) -> Array:
        """Its corners."""
        return frame_corners((self.slide.width, self.slide.height))


def prove(own: Scan, other: Scan, proposal: LikelyOverlap) -> Twins | None:
    """The pair, if a spot of both agrees down to its nuclei, as neighbouring sections do not."""
    matrix, points = proposal.matrix, proposal.points
    zoom = float(np.hypot(*matrix[:2, 0]))
    finest = _WINDOW * max(1, 1 / zoom, _nuclear_downsample(own.record, other.record, zoom))
    centre = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    side = float(np.ptp(points, axis=0).max())
    # Large keypoints place the slides only roughly, so the view narrows by steps.
    while side > 2 * finest:
        if coarse := _compare(own, other, matrix, centre, side):
            matrix = coarse[0]
        side /= _LONGEST_STEP
    shared = _shared(own, other, matrix)
    tried: list[Array] = []
    # One spot may be out of focus, or under dust, in one of the scans.
    for spot in points[np.argsort(np.linalg.norm(points - centre, axis=1))]:
        window = _window(shared, spot, finest)
        if window is None or len(tried) == _SPOTS:
            return None
        middle = np.array([window.x, window.y])
        if all(np.linalg.norm(middle - before) > window.width / 3 for before in tried):
            tried.append(middle)
            found = _compare(own, other, matrix, spot, finest)
            if found and not found[1].throughout:
                if (window := _unfilled(own, other, found[0], window)) is None:
                    continue
                found = _compare(own, other, found[0], np.array([window.x, window.y]), window.width)
            if found and found[1].throughout:
                return _twins(own, other, found[0], window)
    return None


def _nuclear_downsample(own: SlideRecord, other: SlideRecord, zoom: float) -> float:
    """The coarsest view of the first slide that shows nuclei."""
    mpp = own.mpp or (other.mpp and other.mpp * zoom)
    return _NUCLEI_MPP / mpp if mpp else levels_of(own, _NUCLEI_MPP)[0]


def _shared(own: Scan, other: Scan, matrix: Array) -> Polygon:
    """What both frames cover, on the first slide."""
    theirs = Polygon(transform_points(np.linalg.inv(matrix), other.frame))
    return Polygon(own.frame).intersection(theirs)


def _window(shared: Polygon, spot: Array, side: float) -> Region | None:
    """The square nearest to a spot that lies within both slides: as large as fits, up to `side`."""
    while side >= _NARROWEST and shared.area:
        # The centres of such squares are the points that can be moved to each of the corners.
        centres = shared
        for corner in frame_corners((side, side)) - side / 2:
            centres &= Polygon(np.array(shared.exterior.coords) + corner)
        if centres.area:
            x, y = shortest_line(centres, Point(spot)).coords[0]
            return Region(x, y, side, side)
        side *= 0.9
    return None


def _unfilled(own: Scan, other: Scan, matrix: Array, window: Region) -> Region | None:
    """The largest square of a window in which neither slide is one flat colour, if that is less.

    A turned copy has filled corners, and a scanner fills what it did not scan.
    """
    size, square = (_WINDOW, _WINDOW), np.ones((9, 9), np.uint8)
    flat = np.zeros(size, np.uint8)
    for scan, region in ((own, window), (other, _moved(window, matrix))):
        grey = cv2.cvtColor(scan.slide.read_region(region, size), cv2.COLOR_RGB2GRAY)
        flat |= cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, square) <= _FLAT
    # Specks are no filling.
    flat = cv2.dilate(cv2.erode(flat, square), square, iterations=2).astype(np.uint8)
    if not flat.any():
        return None
    _, reach, _, centre = cv2.minMaxLoc(cv2.distanceTransform(np.pad(1 - flat, 1), cv2.DIST_C, 3))
    x, y = transform_points(placement(window, size), np.array([centre]) - 0.5)[0]
    side = (2 * reach - 1) * window.width / _WINDOW
    return Region(x, y, side, side)


def _compare(
    own: Scan, other: Scan, matrix: Array, spot: Array, side: float
) -> tuple[Array, Alignment] | None:
    """The matrix between the slides, made exact in a window at that spot, if the pixels agree."""
    window = _window(_shared(own, other, matrix), spot, side)
    if window is None:
        return None
    size = shrunk_size((window.width, window.height), max(1, window.width / _WINDOW))
    pixels, place = own.slide.read_region(window, size), placement(window, size)
    try:
        query = prepare_query(pixels, own.record.slide_id, None)
    except SlideScoutError:  # Bare glass proves nothing.
        return None
    found = verify(query, other.slide, other.record.mpp, matrix @ place)
    if found is None:
        return None
    return placement(found.region, size) @ np.linalg.inv(place), found


def _twins(own: Scan, other: Scan, matrix: Array, window: Region) -> Twins:
    """The slide that comes first by id is shown upright."""
    close_up = window, _moved(window, matrix)
    if other.record.slide_id < own.record.slide_id:
        own, other, matrix = other, own, np.linalg.inv(matrix)
        close_up = close_up[::-1]
    shared = _shared(own, other, matrix)
    smaller = min(Polygon(own.frame).area, Polygon(other.frame).area / abs(np.linalg.det(matrix)))
    left, top, right, bottom = shared.bounds
    region = Region((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
    return Twins(
        (own.record.slide_id, other.record.slide_id),
        min(1.0, float(shared.area / smaller)),
        (region, _moved(region, matrix)),
        close_up,
    )


def _moved(region: Region, matrix: Array) -> Region:
    size = region.width, region.height
    return nearest_region(matrix @ placement(region, size), size)
