"""Checking a proposal against the slide's pixels, and making its rectangle exact."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.arrays import Array
from engine.geometry import (
    Region,
    has_area,
    nearest_region,
    placement,
    transform_points,
    translation,
)
from engine.regions.agreement import DIFFERS, agreement_map
from engine.slides.query import Query, resized, shrunk_size
from engine.slides.slide import Slide

_ALIGNED_SIDE = 176
_COMPARED_SIDE = 256
_GLANCED_SIDE = 56
_PADDING = 0.12
_DETAIL_SIDE = 160
_DETAIL_MPP = 2.0
_PROMISING = 0.2
_AGREEING = 0.62
_AGREEING_AT_A_GLANCE = 0.75
"""More, since dozens of places get a glance on the word of one keypoint."""
_SIGNIFICANT = 32.0
"""Correlation times the root of the pixels compared. Chance alignments stay well below it."""


@dataclass(frozen=True)
class Alignment:
    """Where the query lies, and how well fine detail agrees there: in all, and spot by spot."""

    region: Region
    correlation: float
    matrix: Array
    agreement: Array

    @property
    def throughout(self) -> bool:
        """Whether no part of the query shows something else."""
        return not (self.agreement == DIFFERS).any()


def verify(query: Query, slide: Slide, slide_mpp: float | None, matrix: Array) -> Alignment | None:
    """Align the query from a first guess. None if the pixels do not agree.

    Only an alignment that agrees `throughout` is proof of the same tissue. Any other is a pose
    from which to check a part.
    """
    guess = nearest_region(matrix, query.size)
    if not _is_plausible(guess, slide):
        return None
    # Neither image is looked at more closely than its own pixels.
    finest = max(1.0, query.size[0] / guess.width)
    shrink = max(finest, query.side / _ALIGNED_SIDE)
    aligned = _align(query, slide, guess, shrunk_size(query.size, shrink))
    if aligned is None:
        return None
    matrix, correlation, compared, agreement = aligned
    region = nearest_region(matrix, query.size)
    if correlation < _AGREEING or not _is_plausible(region, slide):
        return None
    alignment = Alignment(region, correlation, matrix, agreement)
    if not alignment.throughout:
        return alignment
    # Neighbouring sections agree in outline. Only the same section agrees in its nuclei.
    detail = max(finest, _DETAIL_MPP / (slide_mpp or _DETAIL_MPP) * query.size[0] / region.width)
    if shrink > 1.5 * detail:
        closer = _detail_correlation(query, slide, matrix, max(detail, shrink / 4))
        if closer < 0.8 * _AGREEING:
            return None
        correlation = (correlation + closer) / 2
    if correlation * np.sqrt(compared) < _SIGNIFICANT:
        return None
    return replace(alignment, correlation=correlation)


def glance(query: Query, slide: Slide, matrix: Array) -> Array | None:
    """A rough guess made good enough to `verify`. None if it disagrees even at a coarse scale."""
    guess = nearest_region(matrix, query.size)
    size = shrunk_size(query.size, query.side / _GLANCED_SIDE)
    aligned = _align(query, slide, guess, size) if _is_plausible(guess, slide) else None
    return aligned[0] if aligned and aligned[1] >= _AGREEING_AT_A_GLANCE else None


def compare(query: Query, slide: Slide, matrix: Array) -> Array:
    """The `agreement_map` of all of the query, laid on the slide at `matrix`."""
    region = nearest_region(matrix, query.size)
    if not _is_plausible(region, slide):
        return np.zeros((1, 1), np.int8)
    shrink = max(1.0, query.size[0] / region.width, query.side / _COMPARED_SIDE)
    size = shrunk_size(query.size, shrink)
    seen = cv2.cvtColor(slide.read_region(region, size), cv2.COLOR_RGB2GRAY)
    # A region is a rectangle, and the matrix may also stretch or tilt.
    warp = (
        np.linalg.inv(placement(region, size)) @ matrix @ np.diag([*np.divide(query.size, size), 1])
    )
    warp = translation(-0.5, -0.5) @ warp @ translation(0.5, 0.5)
    usable = _eroded(resized(query.usable, size))
    wanted = texture(resized(query.grey, size), usable)
    return agreement_map(query, wanted, _warped(texture(seen), warp, size), usable)


def texture(grey: Array, valid: Array | None = None) -> Array:
    """Fine structure with even contrast everywhere, so that no strong edge or stain dominates."""
    image = grey.astype(np.float32)
    weight = np.ones_like(image) if valid is None else valid.astype(np.float32)

    def blur(values: Array, sigma: float) -> Array:
        total = cv2.GaussianBlur(weight, (0, 0), sigma)
        return cv2.GaussianBlur(values * weight, (0, 0), sigma) / (total + 1e-4)

    band = (blur(image, 1.0) - blur(image, 3.0)) * weight
    # The floor keeps the noise of bare glass small.
    return band / np.sqrt(blur(band**2, 5.0) + 2.0)


def _is_plausible(region: Region, slide: Slide) -> bool:
    if not has_area(region):
        return False
    sides = sorted((region.width, region.height))
    inside = -sides[1] < region.x < slide.width + sides[1]
    inside &= -sides[1] < region.y < slide.height + sides[1]
    return inside and sides[0] >= 24 and sides[1] <= 8 * max(slide.width, slide.height)


def _align(
    query: Query, slide: Slide, guess: Region, size: tuple[int, int]
) -> tuple[Array, float, int, Array] | None:
    """The refined matrix, its correlation, the tissue pixels compared, and where they agree."""
    pad = round(_PADDING * np.sqrt(size[0] * size[1]))
    padded = (size[0] + 2 * pad, size[1] + 2 * pad)
    zoom = guess.width / size[0]
    around = Region(
        guess.x, guess.y, padded[0] * zoom, padded[1] * zoom, guess.angle, guess.mirrored
    )
    seen = cv2.cvtColor(slide.read_region(around, padded), cv2.COLOR_RGB2GRAY)
    grey, usable = resized(query.grey, size), _eroded(resized(query.usable, size))
    compared = usable & resized(query.tissue, size)
    if compared.sum() < 400 or min(size) < 16:
        return None

    wanted, found = texture(grey, usable), texture(seen)
    warp: Array | None = translation(pad, pad)
    half = np.diag([0.5, 0.5, 1.0])
    warp = _ecc(
        texture(cv2.pyrDown(grey), usable[::2, ::2]),
        texture(cv2.pyrDown(seen)),
        usable[::2, ::2],
        half @ warp @ np.linalg.inv(half),
        cv2.MOTION_AFFINE,
    )
    warp = translation(pad, pad) if warp is None else np.linalg.inv(half) @ warp @ half
    if _correlation(wanted, found, warp, compared) < _PROMISING:
        warp = translation(pad, pad)
        if _correlation(wanted, found, warp, compared) < _PROMISING:
            return None
    best, correlation = warp, _correlation(wanted, found, warp, compared)
    # Perspective is tried only when a flat fit leaves something unexplained, as in a photograph.
    for motion, gain in ((cv2.MOTION_AFFINE, 0.0), (cv2.MOTION_HOMOGRAPHY, 0.02)):
        warp = _ecc(wanted, found, usable, best, motion) if correlation < 0.97 - 3 * gain else None
        if (
            warp is not None
            and (better := _correlation(wanted, found, warp, compared)) > correlation + gain
        ):
            best, correlation = warp, better
    # OpenCV counts from pixel centres, and regions from pixel corners.
    from_query = translation(-0.5, -0.5) @ np.diag([*np.divide(size, query.size), 1.0])
    matrix = placement(around, padded) @ translation(0.5, 0.5) @ best @ from_query
    agreement = agreement_map(query, wanted, _warped(found, best, size), usable)
    return matrix, correlation, int(compared.sum()), agreement


def _ecc(wanted: Array, found: Array, usable: Array, start: Array, motion: int) -> Array | None:
    rows = 3 if motion == cv2.MOTION_HOMOGRAPHY else 2
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    mask = cv2.warpPerspective(usable.astype(np.uint8), start, found.shape[::-1])
    try:
        _, warp = cv2.findTransformECC(
            wanted, found, start[:rows].astype(np.float32), motion, stop, mask, 1
        )
    except cv2.error:  # It diverged: the images have nothing in common.
        return None
    refined = np.vstack([warp, [[0, 0, 1]]])[:3].astype(np.float64)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * wanted.shape[::-1]
    moved = transform_points(refined, corners) - transform_points(start, corners)
    return refined if np.abs(moved).max() < 0.25 * max(wanted.shape) else None


def _warped(found: Array, warp: Array, size: tuple[int, ...]) -> Array:
    return cv2.warpPerspective(found, warp, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _correlation(wanted: Array, found: Array, warp: Array, compared: Array) -> float:
    first = wanted[compared]
    second = _warped(found, warp, wanted.shape[::-1])[compared]
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _detail_correlation(query: Query, slide: Slide, matrix: Array, shrink: float) -> float:
    """Correlation in the window that holds most tissue, at `shrink` query pixels to one."""
    side = min(round(_DETAIL_SIDE * shrink), *query.size)
    step = max(1, side // 8)
    busy = texture(query.grey[::step, ::step]) ** 2
    busy = (0.2 + busy.clip(max=0.2)) * (query.tissue & query.usable)[::step, ::step]
    window = np.ones((side // step, side // step), np.float32)
    best = cv2.minMaxLoc(cv2.matchTemplate(busy.astype(np.float32), window, cv2.TM_CCORR))[3]
    left, top = np.minimum(np.multiply(best, step), np.subtract(query.size, side))
    crop = np.s_[top : top + side, left : left + side]
    size = shrunk_size((side, side), shrink)
    usable = _eroded(resized(query.usable[crop], size))
    wanted = texture(resized(query.grey[crop], size), usable)

    slack = 6
    spare = slack * side / size[0]
    region = nearest_region(
        matrix @ translation(left - spare, top - spare), (side + 2 * spare,) * 2
    )
    padded = (size[0] + 2 * slack, size[1] + 2 * slack)
    found = texture(cv2.cvtColor(slide.read_region(region, padded), cv2.COLOR_RGB2GRAY))
    _, peak, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(found, wanted, cv2.TM_CCOEFF_NORMED))
    warp = _ecc(wanted, found, usable, translation(x, y), cv2.MOTION_AFFINE) if peak < 0.8 else None
    if warp is None or not usable.any():
        return float(peak)
    return max(float(peak), _correlation(wanted, found, warp, usable))


def _eroded(mask: Array) -> Array:
    return cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
