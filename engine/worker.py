"""The process that runs one job: `python -m engine.worker ARCHIVE JOB_ID`."""

import inspect
import json
import os
import pkgutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import is_dataclass
from pathlib import Path
from types import MethodType
from typing import Any

from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.jobs.outcomes import outcome_of
from engine.jobs.queue import Jobs
from engine.progress import Progress
from engine.records.jobs import Job, has_turn
from engine.store.folder import Store
from engine.store.jobs import JobTable
from engine.store.sweep import sweep_uploads

_REPORT_SECONDS = 1.5
_SECONDS_TO_STOP = 20
_CANCELLED = "Cancelled. What had been finished is kept."


class Cancelled(BaseException):
    """Not an Exception, so that code which survives one bad file does not survive this."""


class Reporter:
    """Publishes a task's progress from a thread, so that the task never waits for the database."""

    def __init__(self, store: Store, job_id: str) -> None:
        self._store, self._table = store, JobTable(store.database)
        self._job_id = job_id
        self._progress = Progress(0.0, "Starting")
        self._cancelled = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop reporting. A thread that is inside DuckDB when Python exits aborts the process."""
        self._closed.set()
        self._thread.join()

    def __call__(self, progress: Progress) -> None:
        self._progress = progress
        if self._cancelled.is_set():
            raise Cancelled

    def _publish(self) -> None:
        going_on = True
        while going_on:
            progress = self._progress
            # A missed report is no reason to stop work that may yet succeed.
            with suppress(SlideScoutError):
                fraction = min(max(float(progress.fraction), 0.0), 1.0)
                going_on = self._table.report(self._job_id, fraction, progress.message)
            if self._closed.wait(_REPORT_SECONDS if going_on else 0):
                return
        self._cancelled.set()
        # A task stuck in one long step is ended outright, which the archive is built to survive.
        if not self._closed.wait(_SECONDS_TO_STOP):
            self._table.end(self._job_id, "cancelled", _CANCELLED)
            sweep_uploads(self._store)
            os._exit(1)


def run_job(folder: Path, job_id: str) -> None:
    """Wait for the job's turn, run its task and record how it ended."""
    store = Store(folder)
    table = JobTable(store.database)
    try:
        job = _await_turn(Jobs(store), job_id)
        table.begin(job_id)
        arguments = json.loads(job.arguments)
        store.asked_at = arguments["asked_at"]
        with closing(Reporter(store, job_id)) as report:
            task = _task(Archive(store), job)
            outcome = outcome_of(_call(task, arguments, report))
    except Cancelled:
        table.end(job_id, "cancelled", _CANCELLED)
    except SlideScoutError as error:
        table.end(job_id, "failed", str(error))
    except Exception as error:
        traceback.print_exc()
        cause = traceback.format_exception_only(error)[0].splitlines()[0]
        table.end(job_id, "failed", f"{cause}. The details are in {store.worker_log}.")
    else:
        table.end(job_id, "done", outcome.summary, outcome.notes)
    finally:
        sweep_uploads(store)


def _task(archive: Archive, job: Job) -> Callable[..., object]:
    """The function that a job names, or the method on the part of the archive that has it."""
    try:
        task: Callable[..., object] = pkgutil.resolve_name(job.task)
    except (ImportError, AttributeError) as error:
        raise SlideScoutError("Another release began this job. Start it anew.") from error
    for part in _parts(archive):
        if getattr(type(part), task.__name__, None) is task:
            return MethodType(task, part)
    return task


def _parts(whole: object) -> Iterator[object]:
    yield whole
    for name, part in getattr(whole, "__dict__", {}).items():
        if not name.startswith("_"):
            yield from _parts(part)


def _call(task: Callable[..., object], stored: dict[str, Any], report: Reporter) -> object:
    """Paths and records were stored as JSON, and the task's annotations say which they are."""
    call = inspect.signature(task).bind(*stored["args"], **stored["kwargs"], on_progress=report)
    for name, value in call.arguments.items():
        kind = call.signature.parameters[name].annotation
        if kind is Path:
            call.arguments[name] = Path(value)
        elif isinstance(kind, type) and is_dataclass(kind):
            call.arguments[name] = kind(**value)
    return task(*call.args, **call.kwargs)


def _await_turn(jobs: Jobs, job_id: str) -> Job:
    while True:
        queue = {job.job_id: job for job in jobs.latest(0) if job.active}
        if job_id not in queue or queue[job_id].cancelling or not queue[job_id].arguments:
            raise Cancelled
        if has_turn(queue[job_id], list(queue.values())):
            return queue[job_id]
        time.sleep(_REPORT_SECONDS)


if __name__ == "__main__":
    sys.stdin.read()  # The starter closes this once the job is on record.
    run_job(Path(sys.argv[1]), sys.argv[2])
