"""What this process may compute on."""

import os
import sys

from engine.errors import SlideScoutError

DEVICE_VARIABLE = "SLIDESCOUT_DEVICE"


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def accelerators_allowed() -> bool:
    """Whether encoders and FAISS may use a GPU, if there is one."""
    asked = os.environ.get(DEVICE_VARIABLE, "").lower() or "auto"
    if asked not in ("auto", "cpu"):
        raise SlideScoutError(f"{DEVICE_VARIABLE} is {asked!r}: set it to auto or cpu.")
    return asked == "auto"
