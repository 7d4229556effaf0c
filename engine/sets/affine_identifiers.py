"""URICA's affine identifiers: the turn and zoom that pairs of matched anchors agree on."""

import itertools

import numpy as np

from engine.arrays import Array

ZOOM_RANGE = (0.5, 2.0)
_TURN_BIN = np.radians(30)
_ZOOM_BIN = 0.15


def pair_gains(query: Array, slide: Array, shortest: float) -> Array:
    """Each pair's zoom and turn as one complex number, from matched points given as x + iy."""
    first, second = np.triu_indices(len(query), 1)
    pointers, answers = query[second] - query[first], slide[second] - slide[first]
    usable = np.abs(pointers) >= shortest
    gains = answers[usable] / pointers[usable]
    return gains[(np.abs(gains) >= ZOOM_RANGE[0]) & (np.abs(gains) <= ZOOM_RANGE[1])]


def consistent_gain(gains: Array, *, bins: bool) -> complex:
    """The mean of the inliers round the fullest bin, or round the medians as in Algorithm 1."""
    if not len(gains):
        return 1
    turns, zooms = np.angle(gains), np.abs(gains)
    turn, zoom = _fullest_bin(turns, zooms) if bins else (_circular_median(turns), np.median(zooms))
    inliers = (np.abs(_wrap(turns - turn)) <= _TURN_BIN) & (np.abs(zooms - zoom) <= 2 * _ZOOM_BIN)
    if inliers.any():
        turn, zoom = np.angle(np.exp(1j * turns[inliers]).mean()), zooms[inliers].mean()
    return complex(zoom * np.exp(1j * turn))


def _fullest_bin(turns: Array, zooms: Array) -> tuple[float, float]:
    """The "bag of shifting": each axis is binned twice, half a bin apart."""
    fullest = np.zeros(len(turns), bool)
    for turn_shift, zoom_shift in itertools.product((0, 0.5), repeat=2):
        turn_bins = np.floor(turns / _TURN_BIN + turn_shift) % round(2 * np.pi / _TURN_BIN)
        cells = (turn_bins * 100 + np.floor(zooms / _ZOOM_BIN + zoom_shift)).astype(int)
        fullest = max(fullest, cells == np.bincount(cells).argmax(), key=np.count_nonzero)
    return float(np.angle(np.exp(1j * turns[fullest]).mean())), float(zooms[fullest].mean())


def _circular_median(turns: Array) -> float:
    candidates = np.radians(np.arange(-180, 180, 2))
    return float(min(candidates, key=lambda turn: np.abs(_wrap(turns - turn)).sum()))


def _wrap(turns: Array) -> Array:
    return (turns + np.pi) % (2 * np.pi) - np.pi
