"""The process that builds one graph: `python -m engine.encoders.export NAME OUTPUT PATH [FILE]`.

Each candidate graph must reproduce PyTorch's values on this machine before it is kept.
"""

import io
import json
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch

from engine.arrays import Array, unit_rows
from engine.encoders.cache import unwritable_cache
from engine.encoders.graphs import NO_GRAPH, REFUSED
from engine.encoders.interfaces import Output
from engine.encoders.models import load_model
from engine.encoders.networks import Network, WindowNetwork, build_network
from engine.encoders.onnx_runtime import INPUT_NAME, LAYOUT_KEY, OnnxRuntime
from engine.encoders.quantised import OPSET, quantised_resnet
from engine.encoders.table import EncoderSpec, encoder_spec
from engine.encoders.textures import stained_textures
from engine.errors import SlideScoutError
from engine.files import replacing

_LEAST_8_BIT_COSINE = 0.98
_LEAST_FLOAT_COSINE = 0.9999


def build_graph(spec: EncoderSpec, network: Network) -> bytes:
    """Give the quickest faithful graph: 8-bit, else float, else `NO_GRAPH`."""
    if spec.is_plain_resnet:
        graph = _labelled(quantised_resnet(network), network)
        if agreement(graph, network) >= _LEAST_8_BIT_COSINE:
            return graph
    with suppress(Exception):  # An operator that ONNX lacks can fail in many ways.
        graph = _labelled(_traced(network), network)
        if agreement(graph, network) >= _LEAST_FLOAT_COSINE:
            return graph
    return NO_GRAPH


def agreement(graph: bytes, network: Network) -> float:
    """Measure the mean cosine of the two's vectors, on pictures and sizes not used to build.

    Search works on how pictures differ, which is a small part of each vector. So their mean
    vectors are also compared with the common part removed, and the worse figure counts.
    """
    images = _examples(network, count=8, rows=9, columns=11)
    found = OnnxRuntime(graph).run(images, alone=False)
    wanted = network(torch.tensor(images)).numpy()
    found_means, wanted_means = (
        vectors.reshape(len(images), -1, network.layout.width).mean(1)
        for vectors in (found, wanted)
    )
    common = wanted_means.mean(0)
    return min(_cosine(found, wanted), _cosine(found_means - common, wanted_means - common))


def _cosine(first: Array, second: Array) -> float:
    return float(np.mean(np.sum(unit_rows(first) * unit_rows(second), axis=-1)))


def _examples(network: Network, count: int, rows: int, columns: int) -> Array:
    layout = network.layout
    if isinstance(network, WindowNetwork):
        return stained_textures(count, layout.side, layout.side, seed=1)
    return stained_textures(count, rows * layout.cell, columns * layout.cell, seed=1)


def _traced(network: Network) -> onnx.ModelProto:
    file = io.BytesIO()
    axes = [0] if isinstance(network, WindowNetwork) else [0, 1, 2]
    # The newer exporter needs another package and many times as long.
    torch.onnx.export(
        network,
        (torch.tensor(_examples(network, count=2, rows=6, columns=8)),),
        file,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=OPSET,
        input_names=[INPUT_NAME],
        dynamic_axes={INPUT_NAME: axes},
    )
    return onnx.load_from_string(file.getvalue())


def _labelled(graph: onnx.ModelProto, network: Network) -> bytes:
    onnx.helper.set_model_props(graph, {LAYOUT_KEY: json.dumps(asdict(network.layout))})
    return graph.SerializeToString()


def _write_graph(name: str, output: str, path: str, file: str | None = None) -> None:
    weights = Path(file) if file else None
    spec = encoder_spec(name, weights)
    network = build_network(spec, load_model(spec, weights), cast(Output, output))
    graph = build_graph(spec, network)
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
