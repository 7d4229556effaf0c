"""Refusing arrays that cannot be a slide's features, before they are read whole."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError

MAX_FEATURE_VALUES = 2**30
MAX_FEATURE_WIDTH = 2**16
MAX_PATCHES = 2**24

_BLOCK_VALUES = 2**22


def _check_size(path: Path, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_FEATURE_VALUES or (shape and shape[-1] > MAX_FEATURE_WIDTH):
        raise SlideScoutError(
            f"{path}: claims an array of {tuple(shape)}; a slide may have {MAX_FEATURE_VALUES:,} "
            f"values, {MAX_FEATURE_WIDTH:,} to a patch. Save a row a patch, for fewer patches."
        )


def not_stored(path: Path, shape: Sequence[int]) -> SlideScoutError:
    """The refusal of a file that is too small for the array it describes."""
    return SlideScoutError(
        f"{path}: claims an array of {tuple(shape)} that is not stored in it. "
        "Extract the features again."
    )


def as_corners(path: Path, coords: Any) -> Array:
    """Check an array of patch coordinates, and copy it as (patches, 2)."""
    shape = tuple(coords.shape)
    if shape[-1:] == (2,) and math.prod(shape) <= 2 * MAX_PATCHES and coords.dtype.kind in "fiu":
        corners = np.array(coords[()], dtype=np.float64).reshape(-1, 2)
        if (np.abs(corners) < 2**31).all():
            return corners
    raise SlideScoutError(
        f"{path}: its coordinates, shaped {shape}, are not an x and y in pixels for each patch. "
        "Extract the features again."
    )


def as_bag(path: Path, source: Any) -> Array:
    """Check an array and copy it as float16, a block at a time, to spare memory."""
    shape = tuple(source.shape)
    _check_size(path, shape)
    if 0 in shape:
        raise SlideScoutError(
            f"{path}: holds no features. Check that tissue was found on the slide."
        )
    if source.dtype.kind not in "fiu":
        raise SlideScoutError(f"{path}: holds {source.dtype} values. Save features as floats.")
    if shape[-1:] == (2,) and source.dtype.kind != "f":
        raise SlideScoutError(f"{path}: holds coordinates. Give the feature extractor's output.")
    if not shape or shape[-1] < 2 or sum(length > 1 for length in shape[:-1]) > 1:
        raise SlideScoutError(
            f"{path}: has the shape {shape}. Save features as (patches, width), or as one vector."
        )
    if len(shape) != 2:
        source = np.reshape(source[()], (-1, shape[-1]))
    bag = np.empty(source.shape, dtype=np.float16)
    step = _BLOCK_VALUES // shape[-1]
    for start in range(0, len(bag), step):
        block = source[start : start + step]
        with np.errstate(over="ignore"):
            bag[start : start + step] = block
        finite = np.isfinite(bag[start : start + step]).all(axis=1)
        if not finite.all():
            row = int(finite.argmin())
            raise SlideScoutError(f"{path}: row {start + row} holds {_fault(block[row])}.")
    if not bag.any():
        raise SlideScoutError(f"{path}: every value is zero or nearly. Extract the features again.")
    return bag


def _fault(row: Array) -> str:
    if np.isnan(row).any():
        return "NaN. Extract the features again, in full precision"
    if np.isinf(row).any():
        return "infinity. Extract the features again, in full precision"
    return f"{np.abs(row).max():g}, beyond the 65,504 of float16. Scale the features down"
