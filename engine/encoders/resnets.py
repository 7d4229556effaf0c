"""A plain ResNet in NumPy and ONNX Runtime, so that the default encoder needs no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper

from engine.arrays import Array
from engine.encoders.interfaces import CELL, CENTRING_SHIFT, STAGE_STRIDES, Layout, Output
from engine.encoders.onnx_runtime import OPSET

_BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Convolution:
    """A layer with its batch normalisation folded in. It takes and gives (n, channels, h, w)."""

    weight: Array
    bias: Array
    strides: tuple[int, int]

    @property
    def pads(self) -> tuple[int, ...]:
        return tuple(side // 2 for side in self.weight.shape[2:]) * 2

    def __call__(self, values: Array) -> Array:
        inputs = {"values": values, "weight": self.weight, "bias": self.bias}
        return _run("Conv", inputs, strides=self.strides, pads=self.pads)


@dataclass(frozen=True)
class Block:
    """Layers whose result is added to their input, or to what `shortcut` makes of it."""

    layers: tuple[Convolution, ...]
    shortcut: Convolution | None

    def __call__(self, values: Array) -> Array:
        passed = self.shortcut(values) if self.shortcut else values
        for layer in self.layers[:-1]:
            values = np.maximum(layer(values), 0)
        return np.maximum(self.layers[-1](values) + passed, 0)


class ResNet:
    """Does what `networks` makes of timm's model, given its tensors by name."""

    def __init__(
        self, tensors: Mapping[str, Array], mean: Array, std: Array, output: Output, side: int
    ) -> None:
        self.mean, self.std, self.output = mean, std, output
        self.stem = _fused(tensors, "conv1", "bn1", stride=2)
        stages = (_stage(tensors, number) for number in range(1, 5))
        self.stages = list(filter(None, stages))[: len(STAGE_STRIDES) if output == "dense" else 4]
        widths = [len(stage[-1].layers[-1].bias) for stage in self.stages]
        dense = output == "dense"
        self.layout = Layout.of_stages(sum(widths)) if dense else Layout(widths[-1], side)

    def __call__(self, pixels: Array) -> Array:
        """Turn uint8 (n, h, w, 3) into window embeddings or feature maps, in full precision."""
        shift = CENTRING_SHIFT if self.output == "dense" else 0
        images = (pixels[:, shift:, shift:].transpose(0, 3, 1, 2) - self.mean) / self.std
        values, maps = max_pool(np.maximum(self.stem(images), 0)), []
        for stage in self.stages:
            for block in stage:
                values = block(values)
            maps.append(values)
        if self.output == "window":
            return values.mean((2, 3))
        on_grid = map(centred_average, maps, (CELL // stride for stride in STAGE_STRIDES))
        return np.concatenate(list(on_grid), 1).transpose(0, 2, 3, 1)


def max_pool(values: Array) -> Array:
    """The pooling that follows the first layer."""
    return _run("MaxPool", {"values": values}, kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4)


def averaging_taps(factor: int) -> Array:
    """Whole-number weights that span `factor` values, centred on one and not between two."""
    taps = np.convolve(np.ones(factor, np.float32), np.ones(2, np.float32))
    return np.outer(taps, taps)


def centred_average(values: Array, factor: int) -> Array:
    """Shrink a stage by 1 or an even `factor`."""
    if factor == 1:
        return values
    taps = averaging_taps(factor)
    padded = np.pad(values, [(0, 0)] * 2 + [(factor // 2,) * 2] * 2, mode="edge")
    squares = sliding_window_view(padded, taps.shape, axis=(2, 3))[:, :, ::factor, ::factor]
    return np.tensordot(squares, taps / taps.sum())


def _stage(tensors: Mapping[str, Array], number: int) -> list[Block]:
    names = (f"layer{number}.{position}" for position in count())
    blocks: list[Block] = []
    for name in takewhile(lambda name: f"{name}.conv1.weight" in tensors, names):
        stride = 2 if number > 1 and not blocks else 1
        depth = 3 if f"{name}.conv3.weight" in tensors else 2
        layers = tuple(
            _fused(tensors, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == depth - 1 else 1)
            for i in range(1, depth + 1)
        )
        shortcut = None
        if f"{name}.downsample.0.weight" in tensors:
            shortcut = _fused(tensors, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        blocks.append(Block(layers, shortcut))
    return blocks


def _fused(tensors: Mapping[str, Array], layer: str, norm: str, stride: int) -> Convolution:
    deviation = np.sqrt(tensors[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
    gain = tensors[f"{norm}.weight"] / deviation
    bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
    return Convolution(tensors[f"{layer}.weight"] * gain.reshape(-1, 1, 1, 1), bias, (stride,) * 2)


def _run(operator: str, inputs: Mapping[str, Array], **attributes: tuple[int, ...]) -> Array:
    *given, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (*inputs, "result")
    )
    node = helper.make_node(operator, list(inputs), ["result"])
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    graph = helper.make_graph([node], operator, given, [result])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in inputs.items()}
    return session.run(None, arrays)[0]
