"""Starting, watching and cancelling long work, which runs in worker processes."""

import json
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, ParamSpec

import psutil

from engine.errors import SlideScoutError, read_only
from engine.processes import start_module
from engine.records.jobs import Job
from engine.store.folder import Store
from engine.store.jobs import JobTable
from engine.store.sweep import sweep_uploads

Arguments = ParamSpec("Arguments")

_WORKER_DIED = (
    "The worker stopped without finishing, perhaps for lack of memory or at a restart. "
    "Run the job again: finished work is kept."
)
# The system's idea of when a process began drifts a little against the clock.
_CLOCK_SLACK_SECONDS = 30


class Jobs:
    """An archive's jobs run one at a time, in order, and outlive the process that started them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = JobTable(store.database)

    def start(
        self,
        title: str,
        task: Callable[Arguments, object],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Job:
        """Queue a call, which is given `on_progress` too, in a process of its own.

        The task is a method of this archive or of one of its parts, or a module's function. Its
        arguments are plain values, paths, or records of plain values.
        """
        return self._queue(title, _name(task), _arguments(args, kwargs))

    def start_at_once(
        self,
        title: str,
        task: Callable[Arguments, object],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Job:
        """As `start`, but beside the jobs under way: for a search, which someone is waiting for."""
        arguments = _arguments(args, kwargs, at_once=True)
        return self._queue(title, _name(task), arguments)

    def repeat(self, job: Job) -> Job:
        """Queue the same work as an earlier job, which takes up where that one stopped."""
        current = self.get(job.job_id)
        if current is None or not current.repeatable:
            raise SlideScoutError(f"{job.title} cannot be run again. Start it anew.")
        repeated = self._queue(current.title, current.task, current.arguments)
        self._table.retire([job.job_id])
        return repeated

    def latest(self, count: int = 10) -> list[Job]:
        """Every active job and the last `count` others, newest first."""
        return [self._checked(job) for job in self._table.latest(count)]

    def get(self, job_id: str) -> Job | None:
        """The job of that id as it stands now, if there is one."""
        job = self._table.get(job_id)
        return job and self._checked(job)

    def cancel(self, job_id: str) -> None:
        """Ask a job to stop. What it has finished is kept."""
        self._table.ask_to_cancel(job_id)

    def _queue(self, title: str, task: str, arguments: str) -> Job:
        if self._store.read_only:
            raise read_only(self._store.folder)
        job_id = uuid.uuid4().hex[:12]
        worker = self._spawn(job_id)
        try:
            job = Job(job_id, title, task, arguments, "queued", worker.pid, time.time())
            self._table.add(job)
        finally:
            # This closes the worker's input, its sign to begin, and collects it when it ends.
            threading.Thread(target=worker.communicate, daemon=True).start()
        return job

    def _checked(self, job: Job) -> Job:
        if not job.active or self._store.read_only or _worker_lives(job):
            return job
        self._table.end(job.job_id, "failed", _WORKER_DIED)
        sweep_uploads(self._store)
        return self._table.get(job.job_id) or job

    def _spawn(self, job_id: str) -> "subprocess.Popen[bytes]":
        detached: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            detached = {
                "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            }
        command = ["engine.worker", str(self._store.folder), job_id]
        with self._store.worker_log.open("ab") as log:
            return start_module(*command, stdin=subprocess.PIPE, stdout=log, stderr=log, **detached)


def _arguments(args: object, kwargs: object, **marks: bool) -> str:
    call = {"args": args, "kwargs": kwargs, "asked_at": time.time(), **marks}
    return json.dumps(
        call, default=lambda value: vars(value) if is_dataclass(value) else str(value)
    )


def _name(task: Callable[..., object]) -> str:
    return f"{task.__module__}:{task.__qualname__}"


def _worker_lives(job: Job) -> bool:
    try:
        process = psutil.Process(job.pid)
        # A process that began after the job was queued has only inherited the number.
        is_the_worker = process.create_time() < job.queued_at + _CLOCK_SLACK_SECONDS
        return bool(is_the_worker and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
