"""What the rest of the engine may ask of an encoder, whichever runtime is behind it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from engine.arrays import Array, Pixels

Output = Literal["window", "dense"]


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


@dataclass(frozen=True)
class Layout:
    """A network's sizes: `side` is a window's input, or a dense pass's best tile."""

    width: int
    side: int
    cell: int = 1
    margin: int = 0


class Runtime(Protocol):
    """Runs one network on uint8 (n, h, w, 3), in as many batches as it needs."""

    layout: Layout

    def run(self, images: Array, *, alone: bool) -> Array: ...
