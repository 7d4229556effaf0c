"""The one door to the encoders. Torch is imported only when a model has to run in it."""

import threading
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from engine.arrays import Array, Pixels
from engine.encoders.device import choose_device, uses_cuda
from engine.encoders.digests import weights_stamp
from engine.encoders.interfaces import DenseEncoder, Output, Runtime, WindowEncoder
from engine.encoders.resizing import resize_windows
from engine.encoders.table import EncoderSpec, encoder_spec

_COSTLIEST_GRAPH = 30.0
"""Larger models gain nothing in ONNX Runtime, and soon pass its 2 GB limit on a file."""
_WINDOWS_AT_ONCE = 256
_MODELS_KEPT = 6
_CELLS_ROUND_A_PIECE = 3
_loading = threading.Lock()


def load_window_encoder(
    name: str, weights: Path | None = None, *, optimised: bool = False
) -> WindowEncoder:
    """Load an encoder of whole images: in plain PyTorch, or `optimised` as the dense pass is."""
    return _Windows(_runtime(name, weights, "window", optimised), encoder_spec(name, weights))


def load_dense_encoder(
    name: str, weights: Path | None = None, *, optimised: bool = True
) -> DenseEncoder:
    """Load an encoder of feature maps: `optimised` for this machine, or in plain PyTorch."""
    return _Maps(_runtime(name, weights, "dense", optimised))


class _Windows:
    def __init__(self, runtime: Runtime, spec: EncoderSpec) -> None:
        self._runtime = runtime
        self._centre_crop = spec.centre_crop
        self.width = runtime.layout.width

    def embed(self, images: Array) -> Array:
        vectors = np.empty((len(images), self.width), np.float32)
        for start in range(0, len(images), _WINDOWS_AT_ONCE):
            part = slice(start, start + _WINDOWS_AT_ONCE)
            windows = resize_windows(images[part], self._runtime.layout.side, self._centre_crop)
            vectors[part] = self._runtime.run(windows, alone=True)
        return vectors


class _Maps:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        layout = runtime.layout
        self.width, self.cell = layout.width, layout.cell
        self.margin, self.tile = layout.margin, layout.side

    def feature_map(self, image: Pixels, *, alone: bool = False) -> Array:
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


def _runtime(name: str, weights: Path | None, output: Output, optimised: bool) -> Runtime:
    stamp = weights_stamp(weights) if weights else None
    with _loading:
        return _cached_runtime(name, weights, stamp, output, optimised)


@lru_cache(_MODELS_KEPT)
def _cached_runtime(
    name: str, weights: Path | None, stamp: tuple[int, int] | None, output: Output, optimised: bool
) -> Runtime:
    spec = encoder_spec(name, weights)
    if optimised and _suits_a_graph(spec):
        from engine.encoders.graphs import load_graph

        if runtime := load_graph(spec, weights, output):
            return runtime
    from engine.encoders.models import load_model
    from engine.encoders.networks import build_network
    from engine.encoders.torch_runtime import TorchRuntime

    return TorchRuntime(build_network(spec, load_model(spec, weights), output), choose_device())


def _suits_a_graph(spec: EncoderSpec) -> bool:
    if spec.is_plain_resnet:
        # Even beside an Apple GPU: on macOS, torch and FAISS can crash when they share a process.
        return not uses_cuda()
    return spec.cost <= _COSTLIEST_GRAPH and choose_device() == "cpu"
