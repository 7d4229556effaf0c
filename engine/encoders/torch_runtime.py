"""Runs a network in PyTorch: the plain path on a CPU, and the only one on a GPU."""

import threading
from pathlib import Path

import numpy as np
import torch

from engine.arrays import Array
from engine.encoders.device import choose_device
from engine.encoders.interfaces import Output
from engine.encoders.models import load_model
from engine.encoders.networks import Network, build_network
from engine.encoders.table import EncoderSpec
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
        try:
            self._network = network.to(device)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise too_big_for(device) from error
            raise

    @classmethod
    def load(cls, spec: EncoderSpec, weights: Path | None, output: Output) -> "TorchRuntime":
        return cls(build_network(spec, load_model(spec, weights), output), choose_device())

    def run(self, images: Array, *, alone: bool) -> Array:
        # Torch spreads each call over every core, so callers take turns, `alone` or not.
        results, done = [], 0
        with self._turn:
            while done < len(images):
                batch = images[done : done + self.batch_size]
                try:
                    results.append(self._run_batch(batch))
                    done += len(batch)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    if len(batch) == 1:
                        raise too_big_for(self._device) from error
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


def is_out_of_memory(error: RuntimeError) -> bool:
    """Recognise exhausted memory, for which only CUDA has an error class."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


def too_big_for(device: str) -> SlideScoutError:
    """Word a lack of memory that no smaller batch can mend."""
    other_way = "" if device == "cpu" else f", or set {DEVICE_VARIABLE}=cpu"
    return SlideScoutError(
        f"The encoder ran out of {device.upper()} memory. "
        f"Close other programs or choose a smaller encoder{other_way}."
    )
