"""The cache of ONNX graphs. Another process builds them, so this one never imports torch."""

import hashlib
import logging
import os
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from engine.encoders.cache import cache_folder, unwritable_cache
from engine.encoders.interfaces import Output
from engine.encoders.onnx_runtime import OnnxRuntime
from engine.encoders.table import DEFAULT_ENCODER, EncoderSpec
from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.processes import start_module
from engine.pytorch import fetch_torch

_GRAPH_VERSION = 4
"""Raise this when a change makes the same weights give another graph."""
NO_GRAPH = b"ONNX cannot express this model, so it runs in PyTorch."
"""Cached in place of a graph, so that a hopeless export is tried once."""
REFUSED = 2
"""The builder's exit status when its standard output holds a message for the user."""

_log = logging.getLogger(__name__)


def load_graph(spec: EncoderSpec, weights: Path | None, output: Output) -> OnnxRuntime | None:
    """Open the cached graph, building it first if need be; None if the model has none."""
    path = cache_folder() / "graphs" / f"{output}-{_fingerprint(spec, weights)}.onnx"
    with suppress(Exception):  # Absent or damaged: ONNX Runtime's errors share no narrower base.
        return _open(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            with suppress(Exception):  # Another process may have built it meanwhile.
                return _open(path)
            _build(spec, weights, output, path)
    except OSError as error:
        raise unwritable_cache(error) from error
    return _open(path)


def needs_torch(spec: EncoderSpec, weights: Path | None) -> bool:
    """Tell whether building the graph takes PyTorch, as all but the default encoder's does."""
    return spec.name != DEFAULT_ENCODER or weights is not None


def _open(path: Path) -> OnnxRuntime | None:
    graph = path.read_bytes()
    return None if graph == NO_GRAPH else OnnxRuntime(graph)


def _fingerprint(spec: EncoderSpec, weights: Path | None) -> str:
    digest = hashlib.sha256(repr((_GRAPH_VERSION, replace(spec, name=""))).encode())
    if weights is not None:
        with weights.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:24]


def _build(spec: EncoderSpec, weights: Path | None, output: Output, path: Path) -> None:
    if needs_torch(spec, weights):
        fetch_torch()  # Here, where the user sees it.
    _log.info("Preparing %s for this machine, once.", spec.name)
    arguments = [spec.name, output, str(path), *([] if weights is None else [str(weights)])]
    with start_module(
        "engine.encoders.export",
        *arguments,
        env={**os.environ, "PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as builder:
        try:
            printed, complaints = builder.communicate()
        finally:
            builder.kill()
    if builder.returncode == REFUSED:
        raise SlideScoutError(_last_line(printed))
    if builder.returncode:
        cause = _last_line(complaints) or f"exit status {builder.returncode}"
        raise SlideScoutError(
            f"{spec.name}: preparing the encoder failed ({cause}). Free some memory.", Remedy.REPAIR
        )


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
