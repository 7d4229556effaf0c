"""Install SlideScout into .venv if need be, then run it.

python run.py                   open the dashboard
python run.py test [ARGUMENTS]  run every check; the arguments go to pytest
python run.py install [BUILD]   install everything now, or another build of PyTorch
python run.py lock [ARGUMENTS]  write requirements.lock again; the arguments go to uv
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
import signal
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))  # Python's -P and -I leave it out.

from bootstrap.environment import BUILDS, Environment
from bootstrap.machine import Machine
from bootstrap.steps import InstallError, say

ROOT = Path(__file__).resolve().parent
CHECKS = {
    "ruff check": ["-m", "ruff", "check", "."],
    "ruff format": ["-m", "ruff", "format", "--check", "."],
    "mypy": ["-m", "mypy"],
    "lint-imports": ["-c", "from importlinter.cli import lint_imports_command as run; run()"],
}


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


def install(environment: Environment, arguments: Sequence[str]) -> int:
    """Leave nothing to be fetched later."""
    if len(arguments) > 1 or not set(arguments) <= set(BUILDS):
        builds = (f"  {name:6} {meaning}" for name, meaning in BUILDS.items())
        raise InstallError("\n".join(["Name one build of PyTorch to install, or none:", *builds]))
    environment.prepare("torch", build=arguments[0] if arguments else None)
    say("Everything is installed")
    return 0


def main(arguments: Sequence[str]) -> int:
    """Prepare the environment and return the exit status of what was asked for."""
    environment = Environment(ROOT, Machine.here())
    command, *rest = arguments or ["serve"]
    try:
        if command == "install":
            return install(environment, rest)
        if command == "test":
            environment.prepare("torch", "dev")
            return run_checks(environment, rest)
        if command == "lock":
            environment.prepare("uv")
            locking = [str(environment.python), "-m", "bootstrap.locking", *rest]
            return subprocess.call(locking, cwd=ROOT)
        environment.prepare()
        return run_command(environment, [command, *rest])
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
