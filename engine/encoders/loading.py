"""The one door to the encoders."""

from functools import cache
from pathlib import Path

import numpy as np

from engine.arrays import Array, Pixels
from engine.encoders.interfaces import DenseEncoder, WindowEncoder
from engine.encoders.table import encoder_spec
from engine.errors import SlideScoutError


class _ResNet18:
    cell, margin, tile = 16, 48, 1024

    def __init__(self, name: str, weights: Path | None, width: int) -> None:
        from engine.encoders.networks import Dense

        if name != "resnet18" or weights is not None:
            raise SlideScoutError(f"{name}: only resnet18 loads so far.")
        self.width = width
        self._network = Dense(encoder_spec(name), weights).requires_grad_(False)

    def embed(self, images: Array) -> Array:
        import torch

        parts = [
            self._network.window(part).numpy()
            for part in torch.tensor(np.ascontiguousarray(images)).split(16)
        ]
        return np.concatenate(parts)

    def feature_map(self, image: Pixels, *, alone: bool = False) -> Array:
        import torch

        return (
            self._network(torch.tensor(np.ascontiguousarray(image))[None])[0].contiguous().numpy()
        )


@cache
def load_window_encoder(
    name: str, weights: Path | None = None, *, quick: bool = False
) -> WindowEncoder:
    """Load an encoder of whole images."""
    return _ResNet18(name, weights, 512)


@cache
def load_dense_encoder(name: str, weights: Path | None = None) -> DenseEncoder:
    """Load an encoder of feature maps."""
    return _ResNet18(name, weights, 448)
