"""What the rest of the engine may ask of an encoder, whichever runtime is behind it."""

from dataclasses import dataclass
from itertools import product
from typing import Literal, Protocol

import numpy as np

from engine.arrays import Array, Pixels
from engine.encoders.resizing import resize_windows

Output = Literal["window", "dense"]

CELL = 16
STAGE_STRIDES = (4, 8, CELL)
"""The stages of a convolutional network that make up a cell's vector."""
CENTRING_SHIFT = CELL // 2
"""Padded convolutions centre output i on pixel 16 i, a cell's corner, unless this is cut off."""

_CONVOLUTIONAL_TILE = 1024
_WINDOWS_AT_ONCE = 256
_CELLS_ROUND_A_PIECE = 3


@dataclass(frozen=True)
class Layout:
    """A network's sizes: `side` is a window's input, or a dense pass's best tile."""

    width: int
    side: int
    cell: int = 1
    margin: int = 0

    @classmethod
    def of_stages(cls, width: int) -> "Layout":
        """That of a convolutional network's dense pass."""
        return cls(width, _CONVOLUTIONAL_TILE, CELL, margin=CELL)


class Runtime(Protocol):
    """Runs one network on uint8 (n, h, w, 3), in as many batches as it needs."""

    layout: Layout

    def run(self, images: Array, *, alone: bool) -> Array: ...


class WindowEncoder:
    """Gives one vector of `width` values for each whole image."""

    def __init__(self, runtime: Runtime, centre_crop: float) -> None:
        self._runtime = runtime
        self._centre_crop = centre_crop
        self.width = runtime.layout.width

    def embed(self, images: Array) -> Array:
        """Turn uint8 (n, h, w, 3), resized to the model's input, into float32 (n, width)."""
        vectors = np.empty((len(images), self.width), np.float32)
        for start in range(0, len(images), _WINDOWS_AT_ONCE):
            part = slice(start, start + _WINDOWS_AT_ONCE)
            windows = resize_windows(images[part], self._runtime.layout.side, self._centre_crop)
            vectors[part] = self._runtime.run(windows, alone=True)
        return vectors


class DenseEncoder:
    """Gives one vector of `width` values for each square of `cell` pixels.

    Cell (row, column) is centred on x = (column + 0.5) * cell, y = (row + 0.5) * cell. `margin` is
    the context worth adding around a tile and `tile` the best side for one, margins included.
    Both are multiples of `cell`. One that is `on_gpu` wants more callers than there are cores.
    """

    def __init__(self, runtime: Runtime, *, on_gpu: bool = False) -> None:
        self._runtime, self.on_gpu = runtime, on_gpu
        layout = runtime.layout
        self.width, self.cell = layout.width, layout.cell
        self.margin, self.tile = layout.margin, layout.side

    def feature_map(self, image: Pixels, *, alone: bool = False) -> Array:
        """Turn (H, W, 3), sides multiples of `cell`, into float32 (H / cell, W / cell, width).

        Thread-safe. A call keeps to one core, unless it runs `alone` and may use them all.
        """
        height, width = image.shape[:2]
        if height % self.cell or width % self.cell:
            raise ValueError(f"{width} × {height} px is not a whole number of {self.cell} px cells")
        if height * width > 2 * self.tile**2:
            return self._piecewise(image, alone)
        return self._runtime.run(np.ascontiguousarray(image)[None], alone=alone)[0]

    def _piecewise(self, image: Pixels, alone: bool) -> Array:
        """Bound the memory that an outsize image takes, which attention would square."""
        cell, margin = self.cell, _CELLS_ROUND_A_PIECE
        core = self.tile // cell - 2 * margin
        rows, columns = image.shape[0] // cell, image.shape[1] // cell
        features = np.empty((rows, columns, self.width), np.float32)
        for row, column in product(range(0, rows, core), range(0, columns, core)):
            top, left = max(row - margin, 0), max(column - margin, 0)
            bottom, right = row + core + margin, column + core + margin
            tile = image[top * cell : bottom * cell, left * cell : right * cell]
            piece = self.feature_map(tile, alone=alone)[row - top :, column - left :]
            features[row : row + core, column : column + core] = piece[:core, :core]
        return features
