"""What each tool's attributes say of its patches' coordinates."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError

_STAMP_1_PIXELS, _STAMP_1_MICRONS = 224, 256.0
_MPP_AT_1X = 10.0
_LEAST_STEP = 16
"""A smaller step means that the coordinates count tiles and not pixels."""


@dataclass(frozen=True)
class Places:
    """The top-left corner of each patch and, if stated, the side of all.

    They are in level-0 pixels, or else `in_microns`. `nominal_mpp` follows from a magnification,
    and `extent` is the width and height that the tool gives for the slide.
    """

    corners: Array
    side: float | None
    in_microns: bool = False
    nominal_mpp: float | None = None
    extent: tuple[float, float] | None = None


def stated_places(
    path: Path, corners: Array, stated: Mapping[str, Any], *, has_feats: bool = False
) -> Places:
    """Coordinates as their attributes have them understood. `feats` is STAMP's word."""

    def first(*values: float) -> float | None:
        return next((value for value in values if 0 < value < 2**31), None)

    def number(name: str, at: int = 0) -> float:
        try:
            return float(np.ravel(stated[name])[at]) or math.nan
        except (KeyError, IndexError, TypeError, ValueError):
            return math.nan

    # STAMP 2.0 calls the side `tile_size`, and its first builds name no unit.
    if _text(stated, "unit") == "um" or ("tile_size_um" in stated and "unit" not in stated):
        return Places(corners, first(number("tile_size_um"), number("tile_size")), in_microns=True)
    if _text(stated, "extractor").startswith("STAMP-extract-"):
        return _of_stamp_1(path, corners)
    # TRIDENT states the side at level 0; CLAM states it at a level, with that level's scale.
    size, magnification = number("patch_size"), number("level0_magnification")
    side = first(
        number("patch_size_level0"),
        size * magnification / number("target_magnification"),
        size * number("downsample"),
        size if np.array_equal(stated.get("patch_level", -1), 0) else math.nan,
    )
    # STAMP's own rule for old files that do not name it.
    if (
        has_feats
        and not side
        and (first(number("tile_size")) or grid_step(corners)) == _STAMP_1_PIXELS
    ):
        return _of_stamp_1(path, corners)
    width, height = (
        first(number(name), number("level_dim", at) * number("downsample", at))
        for at, name in enumerate(("level0_width", "level0_height"))
    )
    extent = (width, height) if width and height else None
    return Places(corners, side, False, first(_MPP_AT_1X / magnification), extent)


def grid_step(points: Array) -> float | None:
    """The commonest distance between neighbours, which is the side of patches that abut."""
    steps = []
    for turned in (points, points[:, ::-1]):
        along, across = np.diff(turned[np.lexsort(turned.T)], axis=0).T
        steps.append(along[(across == 0) & (along > 0)])
    values, counts = np.unique(np.concatenate(steps), return_counts=True)
    return float(step) if len(values) and (step := values[counts.argmax()]) >= _LEAST_STEP else None


def lattice_step(points: Array) -> float | None:
    """The step of points that all lie on one grid, however few of them are neighbours."""
    step = float(np.gcd.reduce((points - points[:1]).round().astype(np.int64), axis=None))
    return step if step >= _LEAST_STEP else grid_step(points)


def _text(stated: Mapping[str, Any], name: str) -> str:
    value = stated.get(name, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _of_stamp_1(path: Path, corners: Array) -> Places:
    """It counts pixels of the slide as resampled for its tiles, at a scale kept in `info.json`."""
    pixels, microns, info = _STAMP_1_PIXELS, _STAMP_1_MICRONS, path.with_name("info.json")
    if info.is_file():
        try:
            settings = json.loads(info.read_bytes())
            pixels, microns = settings.get("patch_size", pixels), settings.get("microns", microns)
            if not (0 < pixels < 2**16 and 0 < microns < 2**16):
                raise ValueError
        except (ValueError, TypeError, AttributeError) as error:
            raise SlideScoutError(
                f"{path}: the {info.name} beside it gives no size of tile. Copy that file again."
            ) from error
    # It goes row by row, and writes the row first when it reads a slide from its own cache.
    if (np.diff(corners[:, 1]) < 0).any() and (np.diff(corners[:, 0]) >= 0).all():
        corners = corners[:, ::-1]
    return Places(corners * microns / pixels, microns, in_microns=True)
