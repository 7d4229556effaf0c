"""The process that builds one graph: `python -m engine.encoders.export NAME OUTPUT PATH [FILE]`.

Each candidate graph must reproduce the network's own values on this machine before it is kept.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import onnx
from safetensors import SafetensorError
from safetensors.numpy import load_file

from engine.arrays import Array
from engine.encoders.agreement import agreement_of
from engine.encoders.cache import unwritable_cache
from engine.encoders.downloads import fetch_weights
from engine.encoders.graphs import NO_GRAPH, REFUSED, needs_torch
from engine.encoders.interfaces import Layout, Output
from engine.encoders.onnx_runtime import LAYOUT_KEY, OnnxRuntime
from engine.encoders.quantised import quantised_resnet
from engine.encoders.resnets import ResNet
from engine.encoders.table import EncoderSpec, encoder_spec
from engine.encoders.textures import stained_textures
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.pytorch import fetch_torch

if TYPE_CHECKING:
    from engine.encoders.networks import Network

_LEAST_8_BIT_COSINE = 0.98
_LEAST_FLOAT_COSINE = 0.9999


def build_graph(spec: EncoderSpec, network: "Network") -> bytes:
    """Give the quickest faithful graph: 8-bit, else float, else `NO_GRAPH`."""
    if spec.is_plain_resnet and (graph := _in_8_bits(network.as_resnet())):
        return graph
    with suppress(Exception):  # An operator that ONNX lacks can fail in many ways.
        examples = _examples(network.layout, count=2, rows=6, columns=8)
        graph = _labelled(onnx.load_from_string(network.traced(examples)), network.layout)
        if agreement(graph, network.encode) >= _LEAST_FLOAT_COSINE:
            return graph
    return NO_GRAPH


def agreement(graph: bytes, network: Callable[[Array], Array]) -> float:
    """Compare the two on pictures and sizes that were not used to build the graph."""
    runtime = OnnxRuntime(graph)
    images = _examples(runtime.layout, count=8, rows=9, columns=11)
    return agreement_of(runtime.run(images, alone=False), network(images))


def published_resnet(spec: EncoderSpec, output: Output) -> ResNet:
    """Read a ResNet whose published weights are timm's tensors, in a safetensors file."""
    assert spec.source and spec.normalisation and spec.input_size
    path = fetch_weights(spec.name, spec.source)
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise SlideScoutError(
            f"{path.resolve()}: this file is damaged. Delete it, and it is downloaded again."
        ) from error
    colours = np.array([spec.normalisation.mean, spec.normalisation.std], np.float32)
    mean, std = 255 * colours.reshape(2, 3, 1, 1)
    return ResNet(tensors, mean, std, output, spec.input_size)


def _in_8_bits(resnet: ResNet) -> bytes | None:
    graph = _labelled(quantised_resnet(resnet), resnet.layout)
    return graph if agreement(graph, resnet) >= _LEAST_8_BIT_COSINE else None


def _examples(layout: Layout, count: int, rows: int, columns: int) -> Array:
    if layout.cell == 1:
        return stained_textures(count, layout.side, layout.side, seed=1)
    return stained_textures(count, rows * layout.cell, columns * layout.cell, seed=1)


def _labelled(graph: onnx.ModelProto, layout: Layout) -> bytes:
    onnx.helper.set_model_props(graph, {LAYOUT_KEY: json.dumps(asdict(layout))})
    return graph.SerializeToString()


def _graph_of(spec: EncoderSpec, weights: Path | None, output: Output) -> bytes:
    if not needs_torch(spec, weights) and (graph := _in_8_bits(published_resnet(spec, output))):
        return graph
    fetch_torch()
    from engine.encoders.models import load_model
    from engine.encoders.networks import build_network

    return build_graph(spec, build_network(spec, load_model(spec, weights), output))


def _write_graph(name: str, output: str, path: str, file: str | None = None) -> None:
    weights = Path(file) if file else None
    graph = _graph_of(encoder_spec(name, weights), weights, cast(Output, output))
    try:
        with replacing(Path(path)) as partial:
            partial.write_bytes(graph)
    except OSError as error:
        raise unwritable_cache(error) from error


if __name__ == "__main__":
    try:
        _write_graph(*sys.argv[1:])
    except SlideScoutError as refusal:
        print(refusal)
        sys.exit(REFUSED)
