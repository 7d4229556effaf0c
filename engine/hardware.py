"""What this process may compute on, and how a GPU is tried against the CPU."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

from engine.errors import SlideScoutError

DEVICE_VARIABLE = "SLIDESCOUT_DEVICE"
CORES_VARIABLE = "SLIDESCOUT_CORES"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

T = TypeVar("T")


def usable_cores() -> int:
    """Count the cores that this process may run on, and that were allotted to it."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # SLURM confines a job to its cores only where the site has set that up.
    for variable in (CORES_VARIABLE, "SLURM_CPUS_PER_TASK"):
        if allotted := os.environ.get(variable):
            if not allotted.isdecimal() or int(allotted) < 1:
                raise SlideScoutError(f"{variable} is {allotted!r}: set it to a number of cores.")
            return min(cores, int(allotted))
    return cores


def take_usable_cores() -> None:
    """Give numerical libraries a thread for each core, whether or not they are loaded yet."""
    cores = usable_cores()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(cores)))
    threadpool_limits(cores)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(cores)


def accelerators_allowed() -> bool:
    """Whether encoders and FAISS may use a GPU, if there is one."""
    asked = os.environ.get(DEVICE_VARIABLE, "").lower() or "auto"
    if asked not in ("auto", "cpu"):
        raise SlideScoutError(f"{DEVICE_VARIABLE} is {asked!r}: set it to auto or cpu.")
    return asked == "auto"


@dataclass(frozen=True)
class Trial:
    """One piece of `work` done on the GPU and on the CPU. Identical answers agree by 1."""

    work: str
    agreement: float
    least_agreement: float
    speed_up: float

    @property
    def passed(self) -> bool:
        return self.agreement >= self.least_agreement


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """The result and seconds of a second run: the first also loads kernels and fills caches."""
    work()
    started = time.perf_counter()
    return work(), time.perf_counter() - started
