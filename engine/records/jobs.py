"""Long work, and what came of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

JobState = Literal["queued", "running", "done", "failed", "cancelled"]
_FRACTION_TO_ESTIMATE = 0.03


@dataclass(frozen=True)
class Job:
    """One piece of long work.

    `message` says what is under way, then what came of it or why it failed. `notes` holds the
    details of the outcome.
    """

    job_id: str
    title: str
    task: str
    arguments: str
    state: JobState
    pid: int
    queued_at: float
    started_at: float | None = None
    finished_at: float | None = None
    fraction: float = 0.0
    message: str = ""
    notes: tuple[str, ...] = ()
    cancelling: bool = False

    @property
    def active(self) -> bool:
        """Whether the job has yet to end."""
        return self.state in ("queued", "running")

    @property
    def repeatable(self) -> bool:
        """Whether the job stopped short, and all that it needs to go on is still there."""
        return not self.active and "args" in json.loads(self.arguments or "{}")

    def seconds_left(self, now: float) -> float | None:
        """The time still needed at the pace so far, once enough is done to tell."""
        if not self.active or self.started_at is None or self.fraction < _FRACTION_TO_ESTIMATE:
            return None
        return (now - self.started_at) * (1 - self.fraction) / self.fraction


@dataclass(frozen=True)
class Outcome:
    """What came of a job: one sentence on what it did, and any details."""

    summary: str
    notes: tuple[str, ...] = ()


def has_turn(job: Job, active: Sequence[Job]) -> bool:
    """Whether a job need not wait for any of the `active` ones."""
    first = min(active, key=lambda other: (other.queued_at, other.job_id))
    return first.job_id == job.job_id or "at_once" in json.loads(job.arguments or "{}")
