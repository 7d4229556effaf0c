"""Anchors: an encoder's feature map pooled under a round Gaussian window."""

import cv2
import numpy as np

from engine.arrays import Array, Pixels
from engine.encoders.interfaces import DenseEncoder

SIGMA = 40.0
REACH = 2.5 * SIGMA
"""How far from its centre, in pixels, an anchor's window still counts."""


def anchor_axis(length: float, stride: float) -> Array:
    """Anchor centres along a side of `length` pixels, evenly inset from both ends."""
    count = max(1, int(length // stride))
    return (length - (count - 1) * stride) / 2 + stride * np.arange(count)


def window_weights(anchors: Array, first_cell: float, cells: int, cell: int) -> Array:
    """Each anchor's weight on each cell along one axis; `first_cell` is where cells begin."""
    distance = anchors[:, None] - (first_cell + cell * (np.arange(cells) + 0.5))
    weights = np.exp(-0.5 * (distance / SIGMA) ** 2) * (np.abs(distance) <= REACH)
    return weights.astype(np.float32)


def pool_grid(features: Array, weights: Array, down: Array, across: Array) -> tuple[Array, Array]:
    """Weighted sums of a feature map at a grid of anchors, and the total weight of each.

    Sums from neighbouring tiles add up, so no pixel is encoded twice for a window's sake.
    """
    rows, columns, width = features.shape
    by_row = down @ (features * weights[..., None]).reshape(rows, -1)
    return across @ by_row.reshape(len(down), columns, width), down @ weights @ across.T


def pool_image(
    encoder: DenseEncoder, image: Pixels, counted: Array, points: Array, *, alone: bool
) -> Array:
    """Pooled vectors at `points` (x, y) of a small image, from its `counted` pixels."""
    cell = encoder.cell
    pad = ((0, -image.shape[0] % cell), (0, -image.shape[1] % cell))
    features = encoder.feature_map(np.pad(image, (*pad, (0, 0)), mode="symmetric"), alone=alone)
    rows, columns, width = features.shape
    share = cv2.resize(
        np.pad(counted, pad).astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA
    )
    down = window_weights(points[:, 1], 0, rows, cell)
    across = window_weights(points[:, 0], 0, columns, cell)
    # The floor keeps a window defined where none of its pixels count.
    weights = (down[:, :, None] * across[:, None, :] * (share + 1e-4)).reshape(len(points), -1)
    return weights @ features.reshape(-1, width) / weights.sum(axis=1, keepdims=True)
