"""What the rest of the engine may ask of an encoder, whichever runtime is behind it."""

from typing import Protocol

from engine.arrays import Array, Pixels


class WindowEncoder(Protocol):
    """Gives one vector of `width` values for each whole image."""

    width: int

    def embed(self, images: Array) -> Array:
        """Turn uint8 (n, h, w, 3), resized to the model's input, into float32 (n, width)."""


class DenseEncoder(Protocol):
    """Gives one vector of `width` values for each square of `cell` pixels.

    Cell (row, column) is centred on x = (column + 0.5) * cell, y = (row + 0.5) * cell. `margin` is
    the context worth adding around a tile and `tile` the best side for one, margins included.
    Both are multiples of `cell`.
    """

    width: int
    cell: int
    margin: int
    tile: int

    def feature_map(self, image: Pixels, *, alone: bool = False) -> Array:
        """Turn (H, W, 3), sides multiples of `cell`, into float32 (H / cell, W / cell, width).

        Thread-safe. A call keeps to one core, unless it runs `alone` and may use them all.
        """
