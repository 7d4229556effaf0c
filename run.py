"""Install SlideScout into .venv if need be, then run it.

python run.py                   open the dashboard
python run.py test [ARGUMENTS]  run every check; the arguments go to pytest
python run.py COMMAND ...       the same as `slidescout COMMAND ...`
"""

import sys

# Nothing in this file may use syntax newer than Python 3.6, or this message is never seen.
if sys.version_info < (3, 11):  # noqa: UP036
    print(
        f"SlideScout needs Python 3.11 or newer, and this is {sys.version.split()[0]}. "
        "Get one from python.org and run this file with it.",
        file=sys.stderr,
    )
    sys.exit(2)

import os
import platform
import shutil
import signal
import subprocess
import time
import tomllib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent
NVIDIA_DRIVER_FILES = (
    Path("/proc/driver/nvidia/version"),
    Path("/dev/nvidiactl"),
    Path("/usr/lib/wsl/lib/libcuda.so.1"),
)
CHECKS = {
    "ruff check": ["-m", "ruff", "check", "."],
    "ruff format": ["-m", "ruff", "format", "--check", "."],
    "mypy": ["-m", "mypy"],
    "lint-imports": ["-c", "from importlinter.cli import lint_imports_command as run; run()"],
}


class InstallError(Exception):
    """Why the environment could not be prepared, and what to do about it."""


class Environment:
    """The checkout's .venv. Its receipt lists what the last finished install provided."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / ".venv"
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._receipt = self.folder / "slidescout-receipt.txt"
        self._lock = self.folder / "slidescout-install.lock"

    def prepare(self, *, dev: bool) -> None:
        """Install whatever is missing; when nothing is, no process is started."""
        requirements = self._requirements(dev=dev)
        wanted = [f"# Python {sys.version_info[:2]} in {self.root}", *requirements]
        if self._provides(wanted):
            return
        self.folder.mkdir(exist_ok=True)
        with exclusively(self._lock):
            if not self._provides(wanted):
                self._receipt.unlink(missing_ok=True)
                self._install(requirements)
                self._receipt.write_text("\n".join(wanted), encoding="utf-8")

    def _requirements(self, *, dev: bool) -> list[str]:
        lines = (self.root / "requirements.txt").read_text(encoding="utf-8").splitlines()
        requirements = list(filter(None, (line.partition("#")[0].strip() for line in lines)))
        if dev:
            project = tomllib.loads((self.root / "pyproject.toml").read_text(encoding="utf-8"))
            extras = project["project"]["optional-dependencies"]
            requirements += extras["dev"] + extras["cluster"]
        # A cluster's login node has no driver, but shares this folder with nodes that do.
        if has_nvidia_driver() or self._packages("faiss_gpu-*.dist-info"):
            return [line.replace("faiss-cpu", "faiss-gpu") for line in requirements]
        return requirements

    def _provides(self, wanted: Sequence[str]) -> bool:
        both_faiss = len(self._packages("faiss_?pu-*.dist-info")) > 1
        if both_faiss or not (self._receipt.is_file() and self.python.exists()):
            return False
        return set(wanted) <= set(self._receipt.read_text(encoding="utf-8").splitlines())

    def _install(self, requirements: Sequence[str]) -> None:
        say(f"[1/3] Preparing {self.folder}")
        if not self._has_working_pip():
            self._create()
        self._forget_half_installed()
        wants_gpu = any(line.startswith("faiss-gpu") for line in requirements)
        if wants_gpu and self._packages("faiss_cpu-*.dist-info"):
            # The two wheels own the same files, so removing one breaks the other.
            self._pip("uninstall", "--yes", "faiss-cpu", "faiss-gpu")
        say("[2/3] Installing libraries. The first time takes minutes, and up to 8 GB of disk.")
        self._pip("install", *requirements)
        say("[3/3] Linking SlideScout")
        self._pip("install", "--quiet", "--no-deps", "--editable", str(self.root))

    def _has_working_pip(self) -> bool:
        try:
            probe = subprocess.run([self.python, "-I", "-m", "pip", "-V"], capture_output=True)
        except OSError:
            return False
        return probe.returncode == 0

    def _create(self) -> None:
        for entry in set(self.folder.iterdir()) - {self._lock}:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        if run_aside([sys.executable, "-m", "venv", str(self.folder)]):
            raise InstallError(
                f"Python could not create {self.folder}. "
                "On Debian or Ubuntu, install the package python3-venv and run this again."
            )

    def _forget_half_installed(self) -> None:
        # pip writes INSTALLER after a package's files, yet trusts a package that lacks it.
        for package in self._packages("*.dist-info"):
            if not (package / "INSTALLER").is_file():
                shutil.rmtree(package)

    def _packages(self, pattern: str) -> list[Path]:
        site = "Lib/site-packages" if os.name == "nt" else "lib/python*/site-packages"
        return list(self.folder.glob(f"{site}/{pattern}"))

    def _pip(self, *arguments: str) -> None:
        if run_aside([str(self.python), "-I", "-m", "pip", *arguments]):
            raise InstallError(
                "The install stopped: pip gives the cause above. "
                "Check the network and the free disk space, then run this again to carry on."
            )


def has_nvidia_driver() -> bool:
    """Whether this is a machine for which faiss-gpu is both published and of use."""
    published = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    return published and any(path.exists() for path in NVIDIA_DRIVER_FILES)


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


def run_checks(environment: Environment, pytest_arguments: Sequence[str]) -> int:
    """Run every check, even after one fails, and name those that did."""

    def check(arguments: Sequence[str], output: int | None) -> subprocess.CompletedProcess[bytes]:
        command = [str(environment.python), *arguments]
        errors = subprocess.STDOUT if output else None
        return subprocess.run(command, cwd=environment.root, stdout=output, stderr=errors)

    # The static checks use one core, so they run beside pytest and speak after it.
    beside = ThreadPoolExecutor(1)
    try:
        static = {name: beside.submit(check, CHECKS[name], subprocess.PIPE) for name in CHECKS}
        say("== pytest")
        failed = ["pytest"] if check(["-m", "pytest", *pytest_arguments], None).returncode else []
        for name, running in static.items():
            say(f"== {name}")
            sys.stdout.buffer.write(running.result().stdout)
            sys.stdout.flush()
            if running.result().returncode:
                failed.append(name)
    finally:
        beside.shutdown(cancel_futures=True)
    say(f"Failed: {', '.join(failed)}" if failed else "All checks passed")
    return 1 if failed else 0


def run_command(environment: Environment, arguments: Sequence[str]) -> int:
    """Hand over to SlideScout, in the caller's working directory."""
    # -P keeps the caller's own files, such as an engine.py, from being imported.
    command = [str(environment.python), "-P", "-m", "engine", *arguments]
    if os.name == "posix":
        os.execv(command[0], command)
    # Windows has no exec. Ctrl+C reaches the child too, which must be left to finish cleanly.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def main(arguments: Sequence[str]) -> int:
    """Prepare the environment and return the exit status of what was asked for."""
    environment = Environment(ROOT)
    testing = list(arguments[:1]) == ["test"]
    try:
        environment.prepare(dev=testing)
        if testing:
            return run_checks(environment, arguments[1:])
        return run_command(environment, arguments or ["serve"])
    except InstallError as error:
        say(str(error))
    except OSError as error:
        say(f"Cannot use {environment.folder} ({error}). Keep SlideScout in a folder of your own.")
    except KeyboardInterrupt:
        say("Interrupted. Run the same command to carry on.")
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
