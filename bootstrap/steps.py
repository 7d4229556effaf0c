"""Running the steps of an install: one install at a time, and off standard output."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


class InstallError(Exception):
    """Why the environment could not be prepared, and what to do about it."""


@contextmanager
def listed(pins: Sequence[str]) -> Iterator[str]:
    """Give the path of a file of those requirements."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pins.txt")
        path.write_text("\n".join(dict.fromkeys(pins)), encoding="utf-8")
        yield str(path)


@contextmanager
def exclusively(lock_path: Path) -> Iterator[None]:
    """Wait for, then hold, a lock that the operating system frees if this process dies."""
    with lock_path.open("ab") as lock:
        if not try_to_lock(lock.fileno()):
            say("Waiting for another install in this folder to finish")
            while not try_to_lock(lock.fileno()):
                time.sleep(0.5)
        yield


def try_to_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed, unless another process holds it."""
    with suppress(BlockingIOError, PermissionError):
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def say(message: str) -> None:
    """Tell the user, leaving standard output to the command's results."""
    print(message, file=sys.stderr, flush=True)


def run_aside(command: Sequence[str]) -> int:
    """Run a step of the install with all its output on standard error."""
    return subprocess.call(command, stdout=sys.stderr)
