"""Sorting a TIFF's images into scenes, their levels and planes, and what is neither.

Files often do not say whether a page is a level, a focal plane or other tissue. Then the pixels
are asked.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np
import tifffile

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.slides import refusals
from engine.slides.resampling import render
from engine.slides.scenes import is_overview
from engine.slides.source import PLAUSIBLE_MPP
from engine.slides.tiff import TiffSource
from engine.slides.tiff_images import TiffImage, stored_images
from engine.slides.tiff_tiles import TiffTiles
from engine.slides.tiff_vendors import vendor_scans

_CALLED_A_SCENE = re.compile(r"(?i)scene|region|\broi|section|core")
_CALLED_BY_POWER = re.compile(r"(?i)\d ?x\b")
_LARGER_THAN_ANY_LABEL = 4096**2
_ONE_SCAN_KINDS = ("ndpi", "qpi", "avs")
_PATCH, _COARSE, _PLACES = 96, 16, 4
_FLAT, _AGREEING = 1.5, 0.5
"""The spread of grey values on glass, and the correlation that other tissue never reaches."""


@dataclass(frozen=True)
class Scenes:
    """The scenes in the file's order, and the one that stands for the file."""

    scans: Sequence[TiffImage]
    largest: TiffImage
    warnings: tuple[str, ...] = ()


def find_scenes(tiff: tifffile.TiffFile, name: str) -> Scenes:
    """The scenes, each with its pyramid."""
    if not tiff.pages:
        raise refusals.damaged(name, "it holds no image")
    stated = vendor_scans(tiff)
    images = _assembled(stored_images(tiff), tiff.is_ome) if stated is None else stated
    if not images:
        raise refusals.no_scan(name)
    ties = [one for one in images if _rank(one) == max(map(_rank, images))]
    largest = ties[0 if tiff.is_ome or stated else len(ties) // 2]
    if stated:
        return Scenes(stated, largest)
    if tiff.series[0].kind in _ONE_SCAN_KINDS:
        return Scenes([largest], largest)
    whole = [one for one in images if one is largest or not one.is_reduced]
    # An overview may have more pixels than a small scan, but not more detail.
    scales = [_scale(one) for one in whole]
    near = [
        one
        for one in whole
        if _CALLED_A_SCENE.search(one.name) or not is_overview(_scale(one), scales)
    ]
    largest = largest if largest in near else max(near, key=_rank)
    scans = [one for one in near if one is largest or _is_scene(one, largest, tiff.is_ome)]
    left_out = ", ".join(f"{one.size[0]} × {one.size[1]}" for one in whole if one not in scans)
    warning = f"Unnamed images are taken for labels or overviews, and left out: {left_out} px."
    return Scenes(scans, largest, (warning,) if left_out else ())


def _rank(image: TiffImage) -> tuple[bool, int]:
    """A small scan can have fewer pixels than an unmarked overview, but scanners tile only it."""
    return image.page.is_tiled and not image.is_reduced, image.area


def _scale(image: TiffImage) -> float | None:
    return image.mpp if image.mpp and PLAUSIBLE_MPP[0] <= image.mpp <= PLAUSIBLE_MPP[1] else None


def _is_scene(image: TiffImage, largest: TiffImage, is_ome: bool) -> bool:
    """Whether an image is stored as the scan is. A label is small, and has no scale."""
    is_named = _CALLED_A_SCENE.search(image.name) or _CALLED_BY_POWER.search(image.name)
    if is_named or (is_ome and _scale(image)):
        return True
    if image.page.is_tiled != largest.page.is_tiled:
        return False
    if bool(_scale(image)) == bool(_scale(largest)) and (is_ome or image.page.is_tiled):
        return True
    return image.area >= min(largest.area / 4, _LARGER_THAN_ANY_LABEL)


def _assembled(images: Sequence[TiffImage], is_ome: bool) -> list[TiffImage]:
    """Join each image to the one of which it is a level or a plane."""
    order = {image: at for at, image in enumerate(images)}
    groups: list[list[TiffImage]] = []
    for image in sorted(images, key=lambda image: -image.area):
        fitting = [group for group in groups if _may_join(image, group[0], is_ome)]
        # A level most likely belongs to the last scene before it.
        fitting.sort(key=lambda group: (order[image] - order[group[0]]) % len(images))
        is_plain = len(fitting) == 1 and image.is_reduced
        own = (group for group in fitting if is_plain or _shows(image, group[-1], is_ome))
        if group := next(own, None):
            group.append(image)
        else:
            groups.append([image])
    return [_joined(group) for group in sorted(groups, key=lambda group: order[group[0]])]


def _may_join(image: TiffImage, head: TiffImage, is_ome: bool) -> bool:
    (width, height), (full_width, full_height) = image.size, head.size
    page, first = image.page, head.page
    if (page.samplesperpixel, page.dtype) != (first.samplesperpixel, first.dtype):
        return False
    if not image.is_reduced and (head.is_reduced or page.is_tiled > first.is_tiled):
        return False
    if width == full_width:
        return height == full_height and not is_ome and page.is_tiled == first.is_tiled
    return abs(width * full_height - height * full_width) <= full_width + full_height


def _joined(group: Sequence[TiffImage]) -> TiffImage:
    stacks: dict[tuple[int, int], list[TiffImage]] = defaultdict(list)
    for image in group:
        stacks[image.size].append(image)
    middles = [stack[len(stack) // 2] for stack in stacks.values()]
    levels = list(middles[0].levels)
    for image in middles[1:]:
        if levels[-1][0] and image.size[0] < levels[-1][0].keyframe.imagewidth:
            levels += image.levels
    planes = middles[0].planes * len(stacks[group[0].size])
    return replace(middles[0], levels=levels, planes=planes, mpp=group[0].mpp)


def _shows(image: TiffImage, other: TiffImage, is_ome: bool) -> bool:
    """Whether an image shows the same as another, which is no smaller.

    If the pixels cannot tell, pages are taken to, and the separate images of an OME-TIFF not.
    """
    # The grey pages of a stack may be channels, which differ.
    if image.size == other.size and image.page.samplesperpixel < 3:
        return True
    with suppress(SlideScoutError):
        sources = TiffSource(image, ""), TiffSource(other, "")
        places = np.unique(np.vstack([_detailed_places(image), _detailed_places(other)]), axis=0)
        first, second = (_textures(source, places, image.size) for source in sources)
        detailed = [one.std(axis=1).max() > _FLAT for one in (first, second)]
        if all(detailed):
            return bool(np.corrcoef(first.ravel(), second.ravel())[0, 1] > _AGREEING)
        if not any(detailed):
            return True
    return not is_ome


def _detailed_places(image: TiffImage) -> Array:
    """Points as shares of the width and height. Tiles that compress worst have most detail."""
    tiles = TiffTiles(image.levels[0])
    lengths = np.array(image.levels[0][0].databytecounts[: tiles.count])
    if not image.page.is_tiled or lengths.min() == lengths.max():
        return (np.indices((_PLACES, _PLACES)).reshape(2, -1).T + 0.5) / _PLACES
    rows, columns = np.divmod(np.argsort(lengths)[-_PLACES:], tiles.columns)
    return (np.c_[columns, rows] + 0.5) * (tiles.tile_width, tiles.tile_height) / image.size


def _textures(source: TiffSource, places: Array, size: tuple[int, int]) -> Array:
    """A row for each place: its patch in an image of `size`, coarse enough to ignore focus."""
    base, side = source.levels[0], np.minimum(size, _PATCH)
    zoom = np.divide((base.width, base.height), size)
    patches = []
    for corner in np.clip(places * size - side / 2, 0, size - side).round():
        matrix = np.diag([*(zoom * side / _COARSE), 1])
        matrix[:2, 2] = corner * zoom
        grey = cv2.cvtColor(render(source, 0, matrix, (_COARSE, _COARSE)), cv2.COLOR_RGB2GRAY)
        patches.append(grey.ravel() - grey.mean())
    return np.array(patches)
