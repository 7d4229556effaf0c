"""Which processor encodes. Torch is imported only where an accelerator may be present."""

import platform
import shutil
from functools import cache
from pathlib import Path

from engine.hardware import accelerators_allowed, usable_cores


def choose_device() -> str:
    """Give torch's name for the best device: "cuda", "mps" or "cpu"."""
    if uses_cuda():
        return "cuda"
    return "mps" if accelerators_allowed() and _has_mps() else "cpu"


def uses_cuda() -> bool:
    """Tell whether encoding runs on an NVIDIA card."""
    return accelerators_allowed() and _has_cuda()


def describe_device() -> str:
    """Say in one line what encodes, and why a card that is present does not."""
    device = choose_device()
    if device == "cuda":
        import torch

        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        return f"CUDA, half precision: {card.name}, {card.total_memory / 2**30:.0f} GiB"
    processor = f"CPU, {usable_cores()} cores, ONNX Runtime"
    if device == "mps":
        return f"Apple GPU (MPS); dense ResNets on the {processor}"
    if accelerators_allowed() and _has_nvidia_driver():
        return f"{processor}. An NVIDIA driver is present, but this PyTorch finds no card to use"
    return processor


def _has_nvidia_driver() -> bool:
    return Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi") is not None


@cache
def _has_cuda() -> bool:
    if not _has_nvidia_driver():
        return False
    import torch

    return torch.cuda.is_available()


@cache
def _has_mps() -> bool:
    if (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return False
    import torch

    return torch.backends.mps.is_available()
