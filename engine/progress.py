"""How long work reports on itself."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`fraction` of the whole job is done, from 0 to 1; `message` says what is under way."""

    fraction: float
    message: str


OnProgress = Callable[[Progress], None]
"""Called often during long work. It may raise to cancel: the work then stops cleanly."""


def ignore_progress(progress: Progress) -> None:
    """The default for callers that show no progress."""


def portion(report: OnProgress, start: float, end: float) -> OnProgress:
    """Report one stage's own 0 to 1 as the stretch from `start` to `end` of the whole."""
    return lambda step: report(Progress(start + (end - start) * step.fraction, step.message))


def step_of(report: OnProgress, number: int, steps: int) -> OnProgress:
    """The portion of step `number`, counted from 0, among so many equal `steps`."""
    return portion(report, number / steps, (number + 1) / steps)
