"""Runs a built graph in ONNX Runtime, on the CPU and without torch."""

import json
from functools import cached_property

import numpy as np
import onnxruntime

from engine.arrays import Array
from engine.encoders.interfaces import Layout
from engine.hardware import usable_cores

OPSET = 17
INPUT_NAME = "pixels"
LAYOUT_KEY = "layout"
_BATCH_SIZE = 4


class OnnxRuntime:
    """A graph with its `Layout` in its metadata. Any number of threads may run it at once."""

    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        self._on_one_core = self._session(threads=1)
        metadata = self._on_one_core.get_modelmeta().custom_metadata_map
        self.layout = Layout(**json.loads(metadata[LAYOUT_KEY]))

    def run(self, images: Array, *, alone: bool) -> Array:
        session = self._on_all_cores if alone else self._on_one_core
        results = [
            session.run(None, {INPUT_NAME: images[start : start + _BATCH_SIZE]})[0]
            for start in range(0, len(images), _BATCH_SIZE)
        ]
        return results[0] if len(results) == 1 else np.concatenate(results)

    @cached_property
    def _on_all_cores(self) -> onnxruntime.InferenceSession:
        return self._session(usable_cores())

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # Faults are raised; logging them too would be noise.
        # A plan for each tile shape would be kept for ever, and idle threads would spin on cores
        # that decoding needs.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])
