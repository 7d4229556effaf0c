"""The one door to the encoders. Torch is imported only when a model has to run in it."""

import threading
from functools import lru_cache
from pathlib import Path

from engine.encoders.batching import Batcher
from engine.encoders.device import choose_device, uses_cuda, warn_of_idle_card
from engine.encoders.digests import weights_stamp
from engine.encoders.interfaces import DenseEncoder, Output, Runtime, WindowEncoder
from engine.encoders.table import EncoderSpec, encoder_spec
from engine.pytorch import fetch_torch

_COSTLIEST_GRAPH = 30.0
"""Larger models gain nothing in ONNX Runtime, and soon pass its 2 GB limit on a file."""
_MODELS_KEPT = 6
_loading = threading.Lock()


def load_window_encoder(
    name: str, weights: Path | None = None, *, optimised: bool = False
) -> WindowEncoder:
    """Load an encoder of whole images: in plain PyTorch, or `optimised` as the dense pass is."""
    runtime = _runtime(name, weights, "window", optimised)
    return WindowEncoder(runtime, encoder_spec(name, weights).centre_crop)


def load_dense_encoder(
    name: str, weights: Path | None = None, *, optimised: bool = True
) -> DenseEncoder:
    """Load an encoder of feature maps: `optimised` for this machine, or in plain PyTorch."""
    runtime = _runtime(name, weights, "dense", optimised)
    return DenseEncoder(runtime, on_gpu=isinstance(runtime, Batcher))


def _runtime(name: str, weights: Path | None, output: Output, optimised: bool) -> Runtime:
    stamp = weights_stamp(weights) if weights else None
    with _loading:
        warn_of_idle_card()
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
    fetch_torch()
    from engine.encoders.models import load_model
    from engine.encoders.networks import build_network
    from engine.encoders.torch_runtime import TorchRuntime

    device = choose_device()
    plain = TorchRuntime(build_network(spec, load_model(spec, weights), output), device)
    return Batcher(plain) if output == "dense" and device != "cpu" else plain


def _suits_a_graph(spec: EncoderSpec) -> bool:
    if spec.is_plain_resnet:
        # Even beside an Apple GPU: on macOS, torch and FAISS can crash when they share a process.
        return not uses_cuda()
    return spec.cost <= _COSTLIEST_GRAPH and choose_device() == "cpu"
