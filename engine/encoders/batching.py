"""Keeping a GPU fed: the tiles that many threads bring go to it in batches."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from engine.arrays import Array
from engine.encoders.interfaces import Runtime

_MOST_TILES = 16
_LANES = 2
"""While one batch is on the card, the next is gathered and queued behind it."""


@dataclass(frozen=True, eq=False)
class _Waiting:
    pixels: Array
    features: Future[Array] = field(default_factory=Future)


class Batcher:
    """A dense runtime in which tiles of one shape share a batch. No tile waits for one to fill."""

    def __init__(self, runtime: Runtime) -> None:
        self.layout = runtime.layout
        self._runtime = runtime
        self._waiting: list[_Waiting] = []
        self._lock = threading.Lock()
        self._lanes = ThreadPoolExecutor(_LANES)

    def run(self, images: Array, *, alone: bool) -> Array:
        if alone:
            return self._runtime.run(images, alone=True)
        (image,) = images
        tile = _Waiting(image)
        with self._lock:
            self._waiting.append(tile)
        self._lanes.submit(self._send)
        return tile.features.result()[None]

    def _send(self) -> None:
        """Run the tile that has waited longest, with others of its shape."""
        with self._lock:
            if not self._waiting:
                return
            shape = self._waiting[0].pixels.shape
            alike = [tile for tile in self._waiting if tile.pixels.shape == shape][:_MOST_TILES]
            # A power of two, since cuDNN plans anew for each shape of batch.
            batch = alike[: 1 << (len(alike).bit_length() - 1)]
            self._waiting = [tile for tile in self._waiting if tile not in batch]
        try:
            maps = self._runtime.run(np.stack([tile.pixels for tile in batch]), alone=False)
        except Exception as error:
            for tile in batch:
                tile.features.set_exception(error)
        else:
            for tile, features in zip(batch, maps, strict=True):
                tile.features.set_result(features)
