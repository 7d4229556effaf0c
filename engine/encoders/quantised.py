"""Writes a ResNet as an 8-bit ONNX graph.

ONNX Runtime's own quantiser leaves the stem slow and rounds each weight alone, which moves
whitened features too far. Here the layers are written one by one while generated pictures flow
through their float twins, so the range and the mean of each layer's input are at hand.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from engine.arrays import Array
from engine.encoders.interfaces import CELL, CENTRING_SHIFT, STAGE_STRIDES
from engine.encoders.onnx_runtime import INPUT_NAME, OPSET
from engine.encoders.resnets import (
    Block,
    Convolution,
    ResNet,
    averaging_taps,
    centred_average,
    max_pool,
)
from engine.encoders.textures import stained_textures

_WEIGHT_LIMIT = 63
"""Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which eight would overflow."""
_BIAS_LIMIT = 2**30
_PICTURES, _PICTURE_SIDE = 24, 160
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@dataclass(frozen=True)
class _Signal:
    """A uint8 tensor q that stands for (q - zero) * step, and its float twin's `values`."""

    name: str
    values: Array
    step: float
    zero: int

    @classmethod
    def spanning(cls, values: Array) -> "_Signal":
        """Choose the code that just holds `values`. After a ReLU it clips at 0, as a ReLU does."""
        low, high = min(float(values.min()), 0.0), max(float(values.max()), 1e-6)
        step = (high - low) / 255
        return cls("", values, step, round(-low / step))

    @property
    def code(self) -> tuple[np.float32, np.uint8]:
        return np.float32(self.step), np.uint8(self.zero)


class _Graph:
    """Collects ONNX nodes, with one method for each kind of 8-bit layer."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node whose inputs are names or constants, and name its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def convolve(self, x: _Signal, layer: Convolution, *, relu: bool) -> _Signal:
        y = _Signal.spanning(np.maximum(layer(x.values), 0) if relu else layer(x.values))
        steps = np.maximum(np.abs(layer.weight).max((1, 2, 3)) / _WEIGHT_LIMIT, 1e-7)
        exact = layer.weight / steps.reshape(-1, 1, 1, 1)
        weights = _round_kernels(exact)
        # The bias takes up what rounding does to the mean input.
        mean_input = x.values.mean((0, 2, 3), dtype=np.float64)
        bias = layer.bias / steps + (exact - weights).sum((2, 3)) @ mean_input
        name = self.node(
            "QLinearConv",
            *(x.name, *x.code),
            *(weights.astype(np.int8), steps, np.zeros(len(steps), np.int8)),
            *y.code,
            (bias / x.step).round().clip(-_BIAS_LIMIT, _BIAS_LIMIT).astype(np.int32),
            strides=layer.strides,
            pads=layer.pads,
        )
        return replace(y, name=name)

    def add_and_rectify(self, first: _Signal, second: _Signal) -> _Signal:
        y = _Signal.spanning(np.maximum(first.values + second.values, 0))
        total = self.node("Add", self.decode(first), self.decode(second))
        return replace(y, name=self.node("QuantizeLinear", total, *y.code))

    def average(self, x: _Signal, factor: int) -> _Signal:
        """Do `centred_average` as a convolution, which is far quicker than 8-bit pooling."""
        y = _Signal.spanning(centred_average(x.values, factor))
        taps = averaging_taps(factor)
        channels = x.values.shape[1]
        kernels = np.tile(taps, (channels, 1, 1, 1)).astype(np.int8)
        padded = self.node("Pad", x.name, [0, 0, factor // 2, factor // 2] * 2, mode="edge")
        name = self.node(
            "QLinearConv",
            *(padded, *x.code),
            *(kernels, np.float32(1 / taps.sum()), np.int8(0)),
            *y.code,
            strides=(factor, factor),
            group=channels,
        )
        return replace(y, name=name)

    def regroup(self, x: _Signal, channels: int) -> _Signal:
        """Read each row's channels-last values as groups of another size, which moves nothing."""
        name = self.node("Transpose", x.name, perm=_CHANNELS_LAST)
        name = self.node("Reshape", name, [0, 0, -1, channels])
        rows = x.values.transpose(_CHANNELS_LAST)
        return replace(
            x,
            name=self.node("Transpose", name, perm=_CHANNELS_FIRST),
            values=rows.reshape(*rows.shape[:2], -1, channels).transpose(_CHANNELS_FIRST),
        )

    def decode(self, x: _Signal) -> str:
        return self.node("DequantizeLinear", x.name, *x.code)

    def decode_channels_last(self, x: _Signal) -> str:
        return self.decode(replace(x, name=self.node("Transpose", x.name, perm=_CHANNELS_LAST)))

    def finish(self, output: str) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes,
            "resnet",
            [helper.make_tensor_value_info(INPUT_NAME, TensorProto.UINT8, ["n", "h", "w", 3])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self._constants,
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        array = np.array(value, np.int64) if isinstance(value, list) else np.asarray(value)
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def quantised_resnet(resnet: ResNet) -> onnx.ModelProto:
    """Write the graph of a plain ResNet's window embedding or stage map."""
    graph = _Graph()
    if resnet.output == "window":
        x = _stem(graph, resnet, INPUT_NAME)
        for stage in resnet.stages:
            x = _stage(graph, x, stage)
        mean = graph.node("ReduceMean", graph.decode_channels_last(x), axes=(1, 2), keepdims=0)
        return graph.finish(mean)
    ends = [np.iinfo(np.int64).max] * 2
    x = _stem(graph, resnet, graph.node("Slice", INPUT_NAME, [CENTRING_SHIFT] * 2, ends, [1, 2]))
    maps = []
    for stage, stride in zip(resnet.stages, STAGE_STRIDES, strict=True):
        x = _stage(graph, x, stage)
        on_grid = x if stride == CELL else graph.average(x, CELL // stride)
        maps.append(graph.decode_channels_last(on_grid))
    return graph.finish(graph.node("Concat", *maps, axis=3))


def _stem(graph: _Graph, resnet: ResNet, pixels: str) -> _Signal:
    """Feed raw bytes to the first layer: normalisation is folded into its weights."""
    grey = round(float(resnet.mean.mean()))  # Padding can have only one value for all colours.
    pictures = stained_textures(_PICTURES, _PICTURE_SIDE, _PICTURE_SIDE, seed=0)
    name = graph.node("Transpose", pixels, perm=_CHANNELS_FIRST)
    x = _Signal(name, pictures.transpose(_CHANNELS_FIRST).astype(np.float32) - grey, 1.0, grey)
    weight = resnet.stem.weight / resnet.std
    bias = resnet.stem.bias + (weight * (grey - resnet.mean)).sum((1, 2, 3))
    wide = _four_pixels_a_step(weight, bias)
    x = graph.convolve(graph.regroup(x, wide.weight.shape[1]), wide, relu=True)
    x = graph.regroup(x, len(bias))
    name = graph.node("MaxPool", x.name, kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4)
    return replace(x, name=name, values=max_pool(x.values))


def _four_pixels_a_step(weight: Array, bias: Array) -> Convolution:
    """Restate the 7 × 7 stride-2 stem as a layer that reads four pixels and writes two.

    The 8-bit kernels are several times quicker on 12 channels than on 3.
    """
    # Of the 12 pixels under a step, the left output sees 1 to 7 and the right one 3 to 9.
    pair = np.concatenate([np.pad(weight, [(0, 0)] * 3 + [ends]) for ends in ((1, 4), (3, 2))])
    by_pixel = pair.reshape(-1, 3, 7, 3, 4).transpose(0, 4, 1, 2, 3)
    return Convolution(by_pixel.reshape(-1, 12, 7, 3), np.tile(bias, 2), strides=(2, 1))


def _stage(graph: _Graph, x: _Signal, stage: list[Block]) -> _Signal:
    for block in stage:
        shortcut = graph.convolve(x, block.shortcut, relu=False) if block.shortcut else x
        for layer in block.layers:
            x = graph.convolve(x, layer, relu=layer is not block.layers[-1])
        x = graph.add_and_rectify(x, shortcut)
    return x


def _round_kernels(weights: Array) -> Array:
    """Round so that each kernel keeps its sum, and with it its response to smooth input."""
    exact = weights.reshape(*weights.shape[:2], -1)
    rounded = exact.round()
    owed = (exact - rounded).sum(2, keepdims=True).round()
    nearest_to_flipping = ((rounded - exact) * np.sign(owed)).argsort(2, stable=True)
    rounded += np.sign(owed) * (nearest_to_flipping.argsort(2) < np.abs(owed))
    return rounded.clip(-_WEIGHT_LIMIT, _WEIGHT_LIMIT).reshape(weights.shape)
