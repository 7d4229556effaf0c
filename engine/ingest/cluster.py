"""Encoding on Dask workers, which write to shared storage while this process owns the catalog."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, Queue
from typing import Any

from engine.encoders.device import uses_cuda
from engine.errors import SlideScoutError
from engine.ingest.encoding import EncodingTask, load_networks
from engine.ingest.runners import Outcomes, Runner, attempt, run_here, sets_of
from engine.progress import OnProgress, Progress
from engine.store.catalog import Entry

_CONNECT_SECONDS = 15
_LOOPBACK = "127.0.0.1"


def choose_runner(scheduler: str | None, workers: int | None) -> Runner:
    """The runner for these options: this process alone if there are none."""
    if scheduler is not None and workers is not None:
        raise SlideScoutError("A scheduler brings its own workers. Give one or the other.")
    if workers is not None and workers < 1:
        raise SlideScoutError(f"{workers} workers can do nothing. Ask for one or more.")
    if scheduler is None and workers is None:
        return run_here
    return partial(run_on_cluster, scheduler, workers or 0)


def run_on_cluster(
    scheduler: str | None, workers: int, tasks: Sequence[EncodingTask], on_progress: OnProgress
) -> Outcomes:
    """Run tasks through a `scheduler`, or on so many `workers` started on this machine.

    Dask hands a dead worker's slide to another, and nothing is committed until a slide is whole.
    """
    with _client(scheduler, workers) as client:
        finished: Queue[Any] = Queue()

        def next_finished(done: int) -> Any:
            while True:
                at_work = len(client.nthreads())
                message = f"Encoding on {at_work} workers" if at_work else "Waiting for a worker"
                on_progress(Progress(done / len(tasks), message))
                with suppress(Empty):
                    return finished.get(timeout=1)

        loading = client.submit(load_networks, sets_of(tasks), pure=False)
        loading.add_done_callback(finished.put)
        next_finished(0).result()
        pending = dict(zip(client.map(attempt, tasks, pure=False), tasks, strict=True))
        for future in pending:
            future.add_done_callback(finished.put)
        while pending:
            future = next_finished(len(tasks) - len(pending))
            task = pending.pop(future)
            yield task, _outcome(task, future)
            future.release()


def _outcome(task: EncodingTask, future: Any) -> Entry | Exception:
    from distributed import KilledWorker

    try:
        outcome: Entry | Exception = future.result()
    except KilledWorker:
        return SlideScoutError(
            f"{task.path}: each worker that took it died. Give workers more memory and run again."
        )
    members = outcome.members.values() if isinstance(outcome, Entry) else ()
    if not all((task.vectors.folder / member.key).is_dir() for member in members):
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


def worker_environments(workers: int, cards: Sequence[str]) -> list[dict[str, str]]:
    """For each worker, the variables that give it one of the `cards` in turn."""
    if not cards:
        return [{} for _ in range(workers)]
    return [{"CUDA_VISIBLE_DEVICES": cards[number % len(cards)]} for number in range(workers)]


def _cards() -> list[str]:
    if not uses_cuda():
        return []
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",") if visible else [str(n) for n in range(torch.cuda.device_count())]


def _local_cluster(workers: int) -> Any:
    from distributed import Nanny, Scheduler, SpecCluster

    quiet = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    # One slide at a time: a slide's tiles already keep every core busy.
    options = quiet | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    return SpecCluster(
        scheduler={"cls": Scheduler, "options": quiet | {"port": 0}},
        workers={
            number: {"cls": Nanny, "options": options | {"env": environment}}
            for number, environment in enumerate(worker_environments(workers, _cards()))
        },
        silence_logs=logging.CRITICAL,
    )
