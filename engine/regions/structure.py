"""Finding a view on a neighbouring section, by the structure that every stain shows.

Two sections share no nuclei and no colours, but their spaces lie in the same places and their
edges run the same way. Every turn, mirror and zoom is tried coarsely, and the best are refined.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import fft

from engine.arrays import Array, Pixels
from engine.geometry import Region, placement
from engine.slides.query import resized, shrunk_size

COARSE_SIDE = 44
FINE_SIDE = 112
_TURNS = range(-180, 180, 12)
_JUDGED, _CLIMBED = 24, 8
_BLOCKS = 3
_SLACK = 3


@dataclass(frozen=True)
class Placing:
    """A region in the section's pixels, and how strongly the structure agrees there."""

    region: Region
    agreement: float


@dataclass(frozen=True)
class Density:
    """How much light a picture's tissue takes, with its stain's strength divided out."""

    values: Array
    usable: Array

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.values.shape[1], self.values.shape[0]

    def shrunk(self, shrink: float) -> "Density":
        """The same at `shrink` pixels to one."""
        size = shrunk_size(self.size, shrink)
        return Density(resized(self.values, size), resized(self.usable, size))


def density(pixels: Pixels, usable: Array | None = None) -> Density:
    """Glass is 0 and any tissue is near 1, so that spaces count for more than depth of stain."""
    usable = np.ones(pixels.shape[:2], bool) if usable is None else usable
    light = pixels.astype(np.float32).mean(axis=2)
    glass = max(float(np.percentile(light[usable], 99)), 225.0)
    absorbed = np.log(glass / light.clip(8, glass))
    typical = max(float(np.percentile(absorbed[usable], 70)), 0.08)
    return Density(absorbed / (absorbed + 0.5 * typical), usable)


def search_section(view: Density, section: Density, zooms: Sequence[float]) -> list[Placing]:
    """Distinct places for the view, best first; a zoom is section pixels to one of the view's."""
    poses = _poses(view)
    rough = [placing for zoom in zooms for placing in _coarse_placings(view, poses, section, zoom)]
    judged = [_Judge(view, section, p.region.width)(p.region) for p in _distinct(rough, 0.12, 20)]
    judged.sort(key=lambda placing: -placing.agreement)
    refined = [refine(view, section, placing.region) for placing in judged[:_CLIMBED]]
    return _distinct(refined + judged[_CLIMBED:], 0.3, 180)


def refine(view: Density, section: Density, start: Region) -> Placing:
    """Climb from `start` in shift, turn and zoom, letting parts of the view give a little."""
    judge = _Judge(view, section, start.width)
    best = judge(start)
    for turn, zoom in ((5, 1), (0, 1.08), (2.5, 1), (0, 1.04)):
        for sign in (1, -1):
            at, grow = best.region, zoom**sign
            tried = judge(
                Region(
                    at.x,
                    at.y,
                    at.width * grow,
                    at.height * grow,
                    at.angle + sign * turn,
                    at.mirrored,
                )
            )
            if tried.agreement > best.agreement:
                best = tried
                break
    angle = (best.region.angle + 180) % 360 - 180
    return Placing(replace(best.region, angle=angle), best.agreement)


class _Judge:
    """Scores regions of about one `width`, each moved to the shift that suits it best."""

    def __init__(self, view: Density, section: Density, width: float) -> None:
        small = view.shrunk(math.sqrt(math.prod(view.size)) / FINE_SIDE)
        shrink = width / small.size[0]
        self._size, self._wanted = small.size, _features(small)
        self._section = section.shrunk(shrink) if shrink > 1.3 else section
        self._to_shrunk = np.diag([*np.divide(self._section.size, section.size), 1.0])

    def __call__(self, region: Region) -> Placing:
        pad = 3 * _SLACK
        to_section = placement(region, self._size)
        matrix = self._to_shrunk @ to_section @ [[1, 0, 0.5 - pad], [0, 1, 0.5 - pad], [0, 0, 1]]
        matrix[:2, 2] -= 0.5
        padded = (self._size[0] + 2 * pad, self._size[1] + 2 * pad)
        seen = _features(_warped(self._section, matrix, padded))
        agreement, shift = _flexible_agreement(self._wanted, seen, pad)
        x, y = to_section[:2, :2] @ shift + (region.x, region.y)
        return Placing(replace(region, x=float(x), y=float(y)), agreement)


def _features(image: Density) -> Array:
    """Three channels of about unit strength: light or dark, and the direction of edges."""
    usable = image.usable.astype(np.float32)

    def blur(values: Array, sigma: float) -> Array:
        return cv2.GaussianBlur(values, (0, 0), sigma)

    filled = blur(image.values * usable, 4) / (blur(usable, 4) + 1e-4)
    smooth = blur(np.where(image.usable, image.values, filled), 0.7)
    band = smooth - filled
    band /= np.sqrt(blur(band**2, 4) + 2e-4)
    dx, dy = (cv2.Scharr(smooth, cv2.CV_32F, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
    # Doubling the angle makes an edge the same whichever side is darker.
    energy = blur(dx**2 + dy**2, 2.5) + 5e-5
    edges = [blur(part, 1.0) / energy for part in (dx**2 - dy**2, 2 * dx * dy)]
    return np.dstack([0.5 * band, *edges]).clip(-1.5, 1.5) * usable[..., None]


def _warped(image: Density, matrix: Array, size: tuple[int, int]) -> Density:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    values = cv2.warpAffine(
        image.values, matrix[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    usable = cv2.warpAffine(image.usable.astype(np.uint8), matrix[:2], size, flags=flags)
    return Density(values, usable > 0)


def _coarse_shrink(view: Density) -> float:
    return math.sqrt(math.prod(view.size)) / COARSE_SIDE


def _poses(view: Density) -> dict[tuple[int, bool], Array]:
    """The view's coarse features, channels first and of length one, at each turn and mirror."""
    small = view.shrunk(_coarse_shrink(view))
    side = math.ceil(math.hypot(*small.size)) | 1
    poses = {}
    for turn, mirrored in itertools.product(_TURNS, (False, True)):
        on_canvas = Region(side / 2 - 0.5, side / 2 - 0.5, *small.size, turn, mirrored)
        matrix = np.linalg.inv(placement(on_canvas, small.size))
        matrix[:2, 2] -= 0.5
        features = np.moveaxis(_features(_warped(small, matrix, (side, side))), 2, 0)
        poses[turn, mirrored] = features / (np.linalg.norm(features) + 1e-6)
    return poses


def _coarse_placings(
    view: Density, poses: dict[tuple[int, bool], Array], section: Density, zoom: float
) -> list[Placing]:
    """Each pose's best place at one zoom, by correlation in the frequency domain."""
    target = section.shrunk(_coarse_shrink(view) * zoom)
    side = len(poses[0, False][0])
    height, width = shape = [
        fft.next_fast_len(max(side, length + side // 2), real=True)
        for length in target.values.shape
    ]
    seen = np.moveaxis(_features(target), 2, 0)
    spectrum = fft.rfft2(seen, shape)
    # Busy places agree with anything a little, so each is judged against its own strength.
    strength = np.sqrt(cv2.blur((seen**2).sum(axis=0), (COARSE_SIDE,) * 2, borderType=0) + 0.1)
    inside = np.s_[side // 2 : side // 2 + target.size[1], side // 2 : side // 2 + target.size[0]]
    placings = []
    for (turn, mirrored), wanted in poses.items():
        # Rows first: most of the padded template is zeros.
        flipped = fft.fft(fft.rfft(wanted[:, ::-1, ::-1], width), height, axis=1)
        scores = fft.irfft2((spectrum * flipped).sum(axis=0), shape)[inside] / strength
        _, peak, _, spot = cv2.minMaxLoc(scores)
        x, y = (np.add(spot, 0.5) * np.divide(section.size, target.size)).tolist()
        region = Region(x, y, view.size[0] * zoom, view.size[1] * zoom, turn, mirrored)
        placings.append(Placing(region, peak / COARSE_SIDE))
    return placings


def _flexible_agreement(wanted: Array, seen: Array, pad: int) -> tuple[float, tuple[int, int]]:
    """The best correlation when blocks may each stray from a common shift, and that shift."""
    height, width = wanted.shape[:2]
    rows, columns = (np.linspace(0, side, _BLOCKS + 1).astype(int) for side in (height, width))
    total = np.zeros((2 * pad + 1, 2 * pad + 1), np.float32)
    for top, bottom in itertools.pairwise(rows):
        for left, right in itertools.pairwise(columns):
            around = seen[top : bottom + 2 * pad, left : right + 2 * pad]
            scores = cv2.matchTemplate(around, wanted[top:bottom, left:right], cv2.TM_CCORR)
            total += 0.3 * scores + 0.7 * cv2.dilate(scores, np.ones((_SLACK + 2,) * 2, np.uint8))
    _, peak, _, (x, y) = cv2.minMaxLoc(total)
    under = seen[y : y + height, x : x + width]
    floor = 0.05 * height * width
    scale = math.sqrt((np.sum(wanted**2) + floor) * (np.sum(under**2) + floor))
    return peak / scale, (x - pad, y - pad)


def _distinct(placings: Sequence[Placing], apart: float, turn: float) -> list[Placing]:
    """The best placings that differ by `apart` of their size, or by more than `turn` degrees."""

    def alike(first: Region, second: Region) -> bool:
        near = math.hypot(first.x - second.x, first.y - second.y) < apart * first.width
        turned = abs((first.angle - second.angle + 180) % 360 - 180)
        same_pose = first.mirrored == second.mirrored and 0.8 < first.width / second.width < 1.25
        return near and (turn >= 180 or (turned <= turn and same_pose))

    kept: list[Placing] = []
    for placing in sorted(placings, key=lambda placing: -placing.agreement):
        if len(kept) < _JUDGED and not any(alike(k.region, placing.region) for k in kept):
            kept.append(placing)
    return kept
