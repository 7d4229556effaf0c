"""A slide's keypoints as they are stored: 42 bytes each, the most useful first.

Only the first fifth goes into the index. The rest is read where that fifth points.
"""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.sets.kind import SlideVectors
from engine.store.vectors import ArrayName, VectorFiles

_INDEXED_ONE_IN = 5
_SPACING = 18
"""The side of the squares that take turns to offer a keypoint, in the smallest diameters."""

_FRAME = np.dtype([("x", "<f4"), ("y", "<f4"), ("size", "u1"), ("angle", "u1")])
_SIZES = np.exp2(1 + np.arange(256, dtype=np.float32) / 16)
_ANGLES = np.arange(256, dtype=np.float32) * np.float32(2 * np.pi / 256)
# Most values are small, so the 16 levels lie closer together there. A cosine of 0.993 remains.
_LEVELS = (0.5 * np.sinh(np.linspace(-2, 2, 16)) / np.sinh(2)).astype(np.float32)
_LEVELS_OF_BYTE = np.column_stack([np.tile(_LEVELS, 16), np.repeat(_LEVELS, 16)])


def packed(vectors: Array) -> Array:
    """Unit vectors with two values to a byte."""
    codes = np.searchsorted((_LEVELS[1:] + _LEVELS[:-1]) / 2, vectors).astype(np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4


def keypoint_arrays(codes: Array, places: Array, strengths: Array) -> dict[ArrayName, Array]:
    """What is stored of keypoints with these `packed` vectors."""
    frames = np.empty(len(places), _FRAME)
    frames["x"], frames["y"] = places[:, :2].T
    frames["size"] = np.rint(16 * (np.log2(places[:, 2]) - 1)).clip(0, 255)
    frames["angle"] = np.rint(places[:, 3] / _ANGLES[1]) % 256
    order = _by_use(places, strengths)
    return {"keypoints": codes[order], "frames": frames[order]}


def indexed_count(count: int) -> int:
    """How many of a slide's keypoints go into the index."""
    return -(-count // _INDEXED_ONE_IN)


def read_keypoints(files: VectorFiles, key: str) -> SlideVectors:
    """All of a slide's keypoints."""
    frames = files.read(key, "frames")
    if frames.dtype != _FRAME:  # Format 1 has plain numbers, in the order of the tiles.
        return SlideVectors(frames, lambda rows: unit_rows(files.read(key, "keypoints", rows)))

    def unpacked(rows: Array | None) -> Array:
        codes = files.read(key, "keypoints", rows)
        return _LEVELS_OF_BYTE.take(codes, axis=0).reshape(len(codes), 2 * codes.shape[1])

    columns = frames["x"], frames["y"], _SIZES.take(frames["size"]), _ANGLES.take(frames["angle"])
    return SlideVectors(np.array(columns).T, unpacked)


def indexed_rows(files: VectorFiles, key: str) -> Array:
    """The rows of a slide's keypoints that go into the index."""
    frames = files.read(key, "frames")
    count = indexed_count(len(frames))
    if frames.dtype == _FRAME:
        return np.arange(count)
    # Format 1 kept no strengths, but put each small square's strongest first.
    return np.sort(
        _by_use(frames, -_turns(_squares(frames, _SPACING / 2), -np.arange(len(frames))))[:count]
    )


def strongest_in_groups(strengths: Array, groups: Array, most: int) -> Array:
    """The rows of the `most` strongest members of each group."""
    return np.flatnonzero(_turns(groups, strengths) < most)


def _by_use(places: Array, strengths: Array) -> Array:
    """Each square's strongest, then each one's next, so that faint tissue is found as well."""
    # SIFT repeats a point for each of its orientations, and a query has them all.
    repeated = np.ones(len(places), bool)
    repeated[np.unique(places[:, :2] @ (1, 1j), return_index=True)[1]] = False
    turns = _turns(_squares(places, _SPACING), np.where(repeated, -np.inf, strengths))
    return np.lexsort((-strengths, turns, repeated))


def _squares(places: Array, spacing: float) -> Array:
    smallest = places[:, 2].min(initial=np.inf)
    octaves = np.floor(np.log2(places[:, 2] / smallest))
    squares = places[:, :2] // (spacing * smallest * np.exp2(octaves))[:, None]
    return np.column_stack([octaves, squares]).astype(np.int64) @ (1, 1 << 8, 1 << 32)


def _turns(groups: Array, strengths: Array) -> Array:
    """Each member's rank in its group: 0 for the strongest."""
    order, turns = np.lexsort((-strengths, groups)), np.empty(len(groups), int)
    turns[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return turns
