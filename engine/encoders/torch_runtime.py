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
    """Runs one batch at a time, and halves the batch for good when memory runs out."""

    def __init__(self, network: Network, device: str) -> None:
        self.layout = network.layout
        self.batch_size = _FIRST_BATCH[device]
        self._device = device
        self._half = device == "cuda"
        self._turn = threading.Lock()
        with fitting_in(device):
            self._network = network.to(device)

    def run(self, images: Array, *, alone: bool) -> Array:
        # Torch spreads each call over every core, so callers take turns, `alone` or not.
        results, done = [], 0
        with self._turn, fitting_in(self._device):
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
        pixels = torch.tensor(batch, device=self._device)
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=self._half):
            values = self._network(pixels).float()
        if self._half and not values.isfinite().all():
            self._half = False  # This model's values overflow half precision.
            return self._run_batch(batch)
        return values.contiguous().cpu().numpy()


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
