"""Encoding on Dask workers, which write to shared storage while this process owns the catalog."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, Queue
from typing import Any

from engine.encoders.device import visible_cards
from engine.errors import SlideScoutError
from engine.hardware import CORES_VARIABLE, THREAD_VARIABLES, take_usable_cores, usable_cores
from engine.ingest.encoding import EncodingTask, load_networks
from engine.ingest.runners import Outcomes, Runner, attempt, run_here, sets_of
from engine.progress import OnProgress, Progress
from engine.store.catalog import Entry

WAIT_VARIABLE = "SLIDESCOUT_WAIT_MINUTES"
_WAIT_MINUTES = "10"
_CONNECT_SECONDS = 15
_LOOPBACK = "127.0.0.1"
_GO_ON = "Finished slides are kept, and indexing again goes on from there."


def choose_runner(scheduler: str | None, workers: int | None) -> Runner:
    """The runner for these options: this process alone if there are none."""
    if scheduler is not None and workers is not None:
        raise SlideScoutError("A scheduler brings its own workers. Give one or the other.")
    if workers is not None and workers < 1:
        raise SlideScoutError(f"{workers} workers can do nothing. Ask for one or more.")
    if scheduler is None and workers is None:
        return run_here
    return partial(run_on_cluster, scheduler, workers or 0, _minutes_to_wait())


def run_on_cluster(
    scheduler: str | None,
    workers: int,
    minutes: float,
    tasks: Sequence[EncodingTask],
    on_progress: OnProgress,
) -> Outcomes:
    """Run tasks through a `scheduler`, or on so many `workers` started on this machine.

    Dask hands a dead worker's slide to another, and nothing is committed until a slide is whole.
    So many `minutes` with no worker at all end the run.
    """
    with _client(scheduler, workers) as client:
        results = _Results(client, minutes, on_progress)
        results.expect(client.submit(_on_worker, load_networks, sets_of(tasks), pure=False))
        if isinstance(failure := results.take(0)[1], Exception):
            raise _explained(failure, "The encoder")
        futures = client.map(partial(_on_worker, attempt), tasks, pure=False)
        pending = dict(zip(futures, tasks, strict=True))
        for future in pending:
            results.expect(future)
        while pending:
            future, outcome = results.take(1 - len(pending) / len(tasks))
            task = pending.pop(future)
            yield task, _checked(task, outcome)
            future.release()


def _on_worker(work: Callable[[Any], Any], argument: Any) -> Any:
    take_usable_cores()  # Dask starts a worker with one thread for numerical libraries.
    return work(argument)


class _Results:
    """Futures as they end, each with its result or its error, while the cluster is watched."""

    def __init__(self, client: Any, minutes: float, on_progress: OnProgress) -> None:
        self._client, self._minutes, self._on_progress = client, minutes, on_progress
        self._ended: Queue[tuple[Any, Any]] = Queue()

    def expect(self, future: Any) -> None:
        # In Dask's own thread, since fetching a result whose worker has gone waits for another.
        future.add_done_callback(self._fetch)

    def take(self, done: float) -> tuple[Any, Any]:
        """Wait for the next, and report that share as done meanwhile."""
        staffed_at = time.monotonic()
        while True:
            if at_work := self._count_workers():
                staffed_at = time.monotonic()
            message = f"Encoding on {at_work} workers" if at_work else "Waiting for a worker"
            self._on_progress(Progress(done, message))
            with suppress(Empty):
                future, outcome = self._ended.get(timeout=1)
                if isinstance(outcome, CancelledError):
                    raise _lost_scheduler()
                return future, outcome
            if not at_work and time.monotonic() - staffed_at > 60 * self._minutes:
                raise SlideScoutError(
                    f"The scheduler has had no worker for {self._minutes:g} minutes. Start some, "
                    f"give their jobs more time, or raise {WAIT_VARIABLE}. {_GO_ON}"
                )

    def _fetch(self, future: Any) -> None:
        try:
            self._ended.put((future, future.result()))
        except Exception as error:
            self._ended.put((future, error))

    def _count_workers(self) -> int:
        if self._client.status != "running":
            raise _lost_scheduler()
        try:
            return len(self._client.nthreads())
        except OSError as error:
            raise _lost_scheduler() from error


def _lost_scheduler() -> SlideScoutError:
    return SlideScoutError(f"The Dask scheduler stopped, or dropped the work. Check it. {_GO_ON}")


def _minutes_to_wait() -> float:
    stated, minutes = os.environ.get(WAIT_VARIABLE) or _WAIT_MINUTES, math.nan
    with suppress(ValueError):
        minutes = float(stated)
    if not minutes > 0:
        raise SlideScoutError(f"{WAIT_VARIABLE} is {stated!r}: set it to a number of minutes.")
    return minutes


def _explained(error: Exception, subject: object) -> Exception:
    from distributed import KilledWorker

    if not isinstance(error, KilledWorker):
        return error
    return SlideScoutError(
        f"{subject}: each worker that took it died. Run again with more memory or time."
    )


def _checked(task: EncodingTask, outcome: Entry | Exception) -> Entry | Exception:
    if isinstance(outcome, Exception):
        return _explained(outcome, task.path)
    if not all((task.vectors.folder / member.key).is_dir() for member in outcome.members.values()):
        raise SlideScoutError(
            f"{task.vectors.folder} lacks what a worker wrote there. Keep the archive on storage "
            "that every worker sees at this same path."
        )
    return outcome


@contextmanager
def _client(scheduler: str | None, workers: int) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise SlideScoutError(
            "Workers need Dask, which is not installed. Run `pip install 'dask[distributed]'` in "
            "SlideScout's environment."
        ) from None
    if scheduler is None:
        with _local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
            yield client
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SlideScoutError(
            f"No Dask scheduler answers at {scheduler}. Check that it runs, and give its address "
            "as tcp://HOST:PORT."
        ) from error
    with client:
        yield client


def worker_environments(workers: int, cores: int, cards: Sequence[str]) -> list[dict[str, str]]:
    """For each worker, the variables that give it its share of `cores`, and a card in turn."""
    environments = []
    for number in range(workers):
        share = max(1, cores // workers + (number < cores % workers))
        card = {"CUDA_VISIBLE_DEVICES": cards[number % len(cards)]} if cards else {}
        environments.append({CORES_VARIABLE: str(share), **card})
    return environments


def _local_cluster(workers: int) -> Any:
    import dask
    from distributed import Nanny, Scheduler, SpecCluster

    quiet = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    # One slide at a time: a slide's tiles already keep a worker's cores busy.
    options = quiet | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    environments = worker_environments(workers, usable_cores(), visible_cards())
    # Dask would set these to 1 in this process too, which has yet to build the index.
    unset = {f"distributed.nanny.pre-spawn-environ.{name}": None for name in THREAD_VARIABLES}
    with dask.config.set(unset):
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": quiet | {"port": 0}},
            workers={
                number: {"cls": Nanny, "options": options | {"env": environment}}
                for number, environment in enumerate(environments)
            },
            silence_logs=logging.CRITICAL,
        )
