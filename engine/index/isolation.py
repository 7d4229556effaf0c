"""The one door to FAISS, which on macOS leads to child processes.

There, the torch and FAISS wheels each carry an OpenMP runtime, and two in one process crash it.
"""

import atexit
import contextlib
import functools
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from engine.errors import SlideScoutError
from engine.notes import Remedy
from engine.processes import start_module

ISOLATE_VARIABLE = "SLIDESCOUT_ISOLATE_FAISS"
MAX_CHILDREN = 4

P = ParamSpec("P")
R = TypeVar("R")

_idle: list["_Child"] = []
_places = threading.BoundedSemaphore(MAX_CHILDREN)
_serving = threading.Event()


def is_isolated() -> bool:
    """Whether this process leaves FAISS to its children."""
    wanted = sys.platform == "darwin" or os.environ.get(ISOLATE_VARIABLE) == "1"
    return wanted and not _serving.is_set()


def load_faiss() -> Any:
    """The FAISS module, for code that runs under `uses_faiss`."""
    assert not is_isolated(), "FAISS was reached outside a function marked `uses_faiss`"
    import faiss

    return faiss


def uses_faiss(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a module-level function that leads to FAISS; what it takes and gives must pickle."""

    @functools.wraps(function)
    def routed(*args: P.args, **kwargs: P.kwargs) -> R:
        if is_isolated():
            return _call_in_child(functools.partial(routed, *args, **kwargs))
        return function(*args, **kwargs)

    return routed


class _Child:
    """A process that runs one pickled call at a time."""

    def __init__(self) -> None:
        self._process = start_module(
            "engine.index.child", stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def run(self, call: Callable[[], Any]) -> tuple[Any, Exception | None]:
        assert self._process.stdin and self._process.stdout
        pickle.dump(call, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def stop(self) -> None:
        self._process.kill()
        # Leaving the block closes the pipes and reaps the process.
        with contextlib.suppress(OSError), self._process:
            pass


def _call_in_child(call: Callable[[], R]) -> R:
    """Use a child that is free, so that a long build never holds up a search."""
    with _places:
        try:
            child = _idle.pop()
        except IndexError:
            child = _Child()
        try:
            return _call(child, call)
        except ChildProcessError:
            pass  # It may have been killed while idle, so a fresh one gets one try.
        try:
            return _call(_Child(), call)
        except ChildProcessError as error:
            raise SlideScoutError(
                "The FAISS process stopped, perhaps for lack of memory.", Remedy.REPAIR
            ) from error


def _call(child: _Child, call: Callable[[], R]) -> R:
    try:
        result, error = child.run(call)
    except (OSError, EOFError, pickle.UnpicklingError) as broken:
        child.stop()
        raise ChildProcessError from broken
    except BaseException:
        child.stop()  # Its late answer would be taken for the next call's.
        raise
    _idle.append(child)
    if error is not None:
        raise error
    return result


@atexit.register
def stop_children() -> None:
    """Stop the idle children; the next call starts another."""
    while _idle:
        _idle.pop().stop()


def serve() -> None:
    """Be a child: answer calls from standard input until the parent closes it."""
    _serving.set()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Stray prints must not corrupt an answer.
    with contextlib.suppress(EOFError, BrokenPipeError), answers:
        while True:
            call = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, Exception | None] = (call(), None)
            except Exception as error:
                answer = (None, error)
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
