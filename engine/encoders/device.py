"""Which processor encodes. Torch is imported only where an accelerator may be present."""

import logging
import os
import platform
import warnings
from functools import cache
from pathlib import Path

from engine.hardware import DEVICE_VARIABLE, accelerators_allowed, usable_cores
from engine.pytorch import torch_is_pending
from engine.wording import first_sentence

_REMEDY = (
    "Run `python run.py install cuda` for the PyTorch that suits the card and its driver, "
    f"or set {DEVICE_VARIABLE}=cpu."
)
# As in bootstrap/machine.py. A login node may have `nvidia-smi` and no driver.
_DRIVER_FILES = (
    Path("/proc/driver/nvidia/version"),
    Path("/dev/nvidiactl"),
    Path("/usr/lib/wsl/lib/libcuda.so.1"),
    Path("C:/Windows/System32/nvcuda.dll"),
)

_log = logging.getLogger(__name__)


def choose_device() -> str:
    """Give torch's name for the best device: "cuda", "mps" or "cpu"."""
    if uses_cuda():
        return "cuda"
    return "mps" if accelerators_allowed() and _has_mps() else "cpu"


def uses_cuda() -> bool:
    """Tell whether encoding runs on an NVIDIA card."""
    return _wants_cuda() and _cuda_fault() is None


def idle_card() -> str | None:
    """Say why an NVIDIA card that is present does not encode, and what to do about it."""
    fault = _cuda_fault() if _wants_cuda() else None
    return fault and f"The GPU is not used: {fault}. {_REMEDY}"


@cache
def warn_of_idle_card() -> None:
    """Log that once."""
    if message := idle_card():
        _log.warning(message)


def visible_cards() -> list[str]:
    """Name the cards for `CUDA_VISIBLE_DEVICES`, without taking memory on any."""
    if not _wants_cuda() or torch_is_pending():
        return []
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(number) for number in range(count)]


def describe_device() -> str:
    """Say in one line what encodes."""
    device = choose_device()
    if device == "cuda":
        import torch

        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        return f"CUDA, half precision: {card.name}, {card.total_memory / 2**30:.0f} GiB"
    processor = f"CPU, {usable_cores()} cores, ONNX Runtime"
    if device == "mps":
        return f"Apple GPU (MPS); dense ResNets on the {processor}"
    return f"{processor}; the GPU is not used" if idle_card() else processor


def _wants_cuda() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return accelerators_allowed() and not hidden and _has_nvidia_driver()


@cache
def _has_nvidia_driver() -> bool:
    return any(path.exists() for path in _DRIVER_FILES)


def _cuda_fault() -> str | None:
    return "PyTorch is not installed yet" if torch_is_pending() else _fault_in_torch()


@cache
def _fault_in_torch() -> str | None:
    import torch

    if not torch.backends.cuda.is_built():
        return "this PyTorch is built for the CPU alone"
    # Torch gives its reasons as warnings, many lines long.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            reason = f" ({first_sentence(warned[0].message)})" if warned else ""
            return f"PyTorch finds no card{reason}"
        try:
            # A card that is too old for this build is "available" all the same.
            ones = torch.ones(1, 8, 8, 8, dtype=torch.float16, device="cuda")
            torch.nn.functional.conv2d(ones, ones).item()
        except RuntimeError as error:
            return f"PyTorch {torch.__version__} cannot run on it ({first_sentence(error)})"
    return None


def _has_mps() -> bool:
    if (platform.system(), platform.machine()) != ("Darwin", "arm64") or torch_is_pending():
        return False
    import torch

    return torch.backends.mps.is_available()
