"""Runs a network in PyTorch: the plain path on a CPU, and the only one on a GPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from engine.arrays import Array
from engine.encoders.networks import Network
from engine.errors import SlideScoutError
from engine.hardware import DEVICE_VARIABLE

_FIRST_BATCH = {"cuda": 256, "mps": 32, "cpu": 8}


class TorchRuntime:
    """Runs batches in turn, and halves the batch for good when memory runs out."""

    def __init__(self, network: Network, device: str) -> None:
        self.layout = network.layout
        self.batch_size = _FIRST_BATCH[device]
        self._device = device
        self._half = self._queued = device == "cuda"
        self._turn = threading.Lock()
        with fitting_in(device):
            self._network = network.to(device)

    def run(self, images: Array, *, alone: bool) -> Array:
        results, done = [], 0
        with fitting_in(self._device):
            while done < len(images):
                batch = images[done : done + self.batch_size]
                try:
                    results.append(self._run_batch(batch))
                    done += len(batch)
                except RuntimeError as error:
                    if len(batch) == 1 or not _is_out_of_memory(error):
                        raise
                    self.batch_size = len(batch) // 2
        return np.concatenate(results)

    def _run_batch(self, batch: Array) -> Array:
        """With pinned memory, CUDA only queues the work, so another thread can queue more."""
        half, queued = self._half, self._queued
        pixels = torch.empty(batch.shape, dtype=torch.uint8, pin_memory=queued)
        pixels.numpy()[...] = batch
        # On a CPU, torch spreads each call over every core, so callers take turns there too.
        with self._turn, torch.inference_mode():
            with torch.autocast("cuda", torch.float16, enabled=half):
                values = self._network(pixels.to(self._device, non_blocking=queued))
            result = torch.empty(values.shape, dtype=torch.float32, pin_memory=queued)
            result.copy_(values.float().contiguous(), non_blocking=queued)
            if queued:
                copied = torch.cuda.Event(blocking=True)
                copied.record()
        if queued:
            copied.synchronize()
        if half and not np.isfinite(result.numpy()).all():
            self._half = False  # This model's values overflow half precision.
            return self._run_batch(batch)
        return result.numpy()


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Recognise exhausted memory, for which only CUDA has an error class."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


@contextmanager
def fitting_in(device: str) -> Iterator[None]:
    """Word a lack of memory that no smaller batch can mend."""
    try:
        yield
    except RuntimeError as error:
        if not _is_out_of_memory(error):
            raise
        other_way = "" if device == "cpu" else f", or set {DEVICE_VARIABLE}=cpu"
        raise SlideScoutError(
            f"The encoder ran out of {device.upper()} memory. "
            f"Close other programs or choose a smaller encoder{other_way}."
        ) from error
