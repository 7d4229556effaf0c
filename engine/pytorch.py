"""PyTorch is most of an install, so on Linux without a GPU `run.py` leaves it until needed."""

import subprocess
import sys
from importlib import invalidate_caches
from pathlib import Path

from engine.errors import SlideScoutError
from engine.progress import OnProgress, Progress

_PENDING = "slidescout-torch-pending.txt"
"""In the environment for as long as PyTorch is not. It holds the path of `run.py`."""


def torch_is_pending() -> bool:
    """Whether PyTorch has yet to be fetched."""
    return Path(sys.prefix, _PENDING).exists()


def fetch_torch(on_progress: OnProgress | None = None) -> None:
    """Install PyTorch and timm if they are pending. Call this before importing either."""
    try:
        launcher = Path(sys.prefix, _PENDING).read_text(encoding="utf-8")
    except FileNotFoundError:
        return
    if on_progress:
        on_progress(Progress(0, "Installing PyTorch, once. It takes some minutes"))
    if subprocess.call([sys.executable, launcher, "install"], stdin=subprocess.DEVNULL):
        raise SlideScoutError(
            "This needs PyTorch, which could not be installed. Run `python run.py install` in "
            "SlideScout's folder: it gives the cause."
        )
    invalidate_caches()
