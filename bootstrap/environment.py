"""The checkout's .venv, filled from the lock file."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bootstrap import lockfile
from bootstrap.machine import Machine, cuda_build, dotted
from bootstrap.steps import InstallError, exclusively, listed, run_aside, say

BUILDS = {
    "cpu": "PyTorch's build for the CPU",
    "cuda": "whichever of the next two suits the card and its driver",
    "cu126": "for older cards or drivers",
    "cu130": "for newer ones",
    "pip": "the build that pip finds",
}
_CUDA_BUILDS = ("cuda", "cu126", "cu130")


class Environment:
    """Its receipt lists what finished installs have provided."""

    def __init__(self, root: Path, machine: Machine) -> None:
        self.root, self._machine = root, machine
        self.folder = root / ".venv"
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._receipt = self.folder / "slidescout-receipt.txt"
        self._lock = self.folder / "slidescout-install.lock"
        self._build = self.folder / "slidescout-torch-build.txt"
        self._pending = self.folder / "slidescout-torch-pending.txt"  # See engine/pytorch.py.
        self._identity = f"# Python {machine.python} in {root}"

    def prepare(self, *groups: str, build: str | None = None) -> None:
        """Install whatever is missing, with those `groups`; when nothing is, no process starts.

        A `build` of PyTorch takes the place of the one that is there, or that would be chosen.
        """
        if obstacle := self._machine.obstacle:
            raise InstallError(obstacle)
        if build is None and self._provides(self._wanted(groups, build)):
            return
        self.folder.mkdir(exist_ok=True)
        with exclusively(self._lock):
            if build is not None or not self._provides(self._wanted(groups, build)):
                self._install(groups, build)

    def _wanted(self, groups: Sequence[str], build: str | None) -> dict[str, list[str]]:
        machine, locked = self._machine, lockfile.read_lock(self.root)
        # A cluster's login node has no driver, but shares this folder with nodes that do.
        gpu = machine.has_driver or build in _CUDA_BUILDS or bool(self._packages("faiss_gpu-*"))
        published = (machine.system, machine.processor) == ("linux", "x86_64")
        chosen = ["base", "faiss-gpu" if gpu and published else "faiss-cpu", *groups]
        has_torch = self._packages("torch-*") and not self._pending.exists()
        if gpu or build or has_torch or machine.system != "linux":
            chosen.append("torch")
        if not gpu:  # Triton compiles kernels for GPUs, and takes 0.9 GB.
            locked["torch"] = [pin for pin in locked["torch"] if not pin.startswith("triton=")]
        return {group: locked[group] for group in chosen}

    def _provided(self) -> list[str]:
        both_faiss = len(self._packages("faiss_?pu-*")) > 1
        if both_faiss or not (self._receipt.is_file() and self.python.exists()):
            return []
        lines = self._receipt.read_text(encoding="utf-8").splitlines()
        return lines if self._identity in lines else []

    def _provides(self, wanted: dict[str, list[str]]) -> bool:
        if "torch" in wanted and self._pending.exists():
            return False
        return {pin for pins in wanted.values() for pin in pins} <= set(self._provided())

    def _install(self, groups: Sequence[str], build: str | None) -> None:
        wanted = self._wanted(groups, build)
        if not self._has_working_pip():
            say(f"Preparing {self.folder}")
            self._create()
        locked = {pin for pins in lockfile.read_lock(self.root).values() for pin in pins}
        provided = locked.intersection(self._provided())
        self._receipt.unlink(missing_ok=True)
        self._forget_half_installed()
        if "faiss-gpu" in wanted and self._packages("faiss_cpu-*"):
            # The two wheels own the same files, so removing one breaks the other.
            self._pip("uninstall", "--yes", "faiss-cpu", "faiss-gpu")
        torch = wanted.pop("torch", [])
        if libraries := [pin for pins in wanted.values() for pin in pins if pin not in provided]:
            say("Installing libraries. The first time takes about a minute, and 1.2 GB of disk.")
            self._pip_install(libraries)
        if not provided:
            link = ["--quiet", "--no-deps", "--no-build-isolation", "--editable", str(self.root)]
            self._pip("install", *link)
        provided.update(libraries)
        if not torch:
            self._pending.write_text(str(self.root / "run.py"), encoding="utf-8")
        elif build or self._pending.exists() or not provided.issuperset(torch):
            # A failure from here on leaves all but PyTorch in working order.
            self._write_receipt(provided.difference(torch))
            try:
                self._install_torch(torch, build)
            except InstallError as error:
                if "torch" in groups or build:
                    raise
                say(f"{error}\nGoing on without PyTorch.")
                return
        self._write_receipt(provided.union(torch))

    def _write_receipt(self, pins: set[str]) -> None:
        self._receipt.write_text("\n".join([self._identity, *sorted(pins)]), encoding="utf-8")

    def _install_torch(self, pins: Sequence[str], asked: str | None) -> None:
        kept = self._build.read_text(encoding="utf-8") if self._build.exists() else None
        present = (kept or "pip") if self._packages("torch-*") else None
        build = cuda_build() if asked == "cuda" else asked or kept or self._usual_build(present)
        if build == "cu130" and self._machine.system == "linux":
            build = "pip"
        self._pending.write_text(str(self.root / "run.py"), encoding="utf-8")
        if present not in (None, build):
            self._remove_torch()
        if asked:  # At once, so that an install that is cut off goes on with this build.
            self._build.write_text(build, encoding="utf-8")
        if build == "pip":
            size = "4.5 GB" if self._machine.system == "linux" else "0.6 GB"
            say(f"Installing PyTorch, once. It takes minutes, and about {size} of disk.")
            self._pip_install(pins)
        else:
            say(f"Installing PyTorch's {build} build, once.")
            self._install_from_pytorch(pins, build)
        self._build.write_text(build, encoding="utf-8")
        self._pending.unlink()

    def _usual_build(self, present: str | None) -> str:
        """PyTorch's own index is asked only where pip has not been told of other sources."""
        machine = self._machine
        if machine.system == "darwin" or self._pip_has_own_sources():
            return "pip"
        if machine.has_driver:
            return cuda_build()
        return present or ("cpu" if machine.system == "linux" else "pip")

    def _pip_has_own_sources(self) -> bool:
        command = [str(self.python), "-I", "-m", "pip", "config", "list"]
        settings = subprocess.run(command, capture_output=True).stdout
        return re.search(rb"(index-url|find-links|no-index|proxy)=", settings) is not None

    def _remove_torch(self) -> None:
        """Take its CUDA libraries too, since those of CUDA 12 and 13 own the same files."""
        names = {
            path.name.partition("-")[0].replace("_", "-") for path in self._packages("nvidia_*")
        }
        names -= {pin.partition("=")[0] for pin in lockfile.read_lock(self.root)["faiss-gpu"]}
        self._pip("uninstall", "--yes", "torch", "torchvision", *sorted(names))
        self._build.unlink(missing_ok=True)

    def _install_from_pytorch(self, pins: Sequence[str], build: str) -> None:
        """uv knows where each build is. The build itself pins the CUDA libraries that it needs."""
        self._pip_install(lockfile.read_lock(self.root)["uv"])
        own = [pin for pin in pins if not pin.startswith(("nvidia-", "cuda-", "triton="))]
        command = [str(self.python), "-I", "-m", "uv", "pip", "install", "--no-cache"]
        command += ["--python", str(self.python), "--system-certs", "--torch-backend", build]
        with listed(own) as requirements:
            if run_aside([*command, "--requirements", requirements]):
                raise InstallError(
                    f"PyTorch's {build} build could not be installed: uv gives the cause above. If "
                    "its index cannot be reached from here, run `python run.py install pip`."
                )

    def _pip_install(self, pins: Sequence[str]) -> None:
        options = ["--no-deps", "--only-binary=:all:", "--no-warn-script-location"]
        if not sys.dont_write_bytecode:  # Python then compiles the few modules that are imported.
            options.append("--no-compile")
        with listed(pins) as requirements:
            self._pip("install", *options, "--requirement", requirements)

    def _has_working_pip(self) -> bool:
        try:
            probe = subprocess.run([self.python, "-I", "-m", "pip", "-V"], capture_output=True)
        except OSError:
            return False
        return f"(python {dotted(self._machine.python)})".encode() in probe.stdout

    def _create(self) -> None:
        for entry in set(self.folder.iterdir()) - {self._lock, self._build}:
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
        for package in self._packages("*"):
            if not (package / "INSTALLER").is_file():
                shutil.rmtree(package)

    def _packages(self, pattern: str) -> list[Path]:
        site = "Lib/site-packages" if os.name == "nt" else "lib/python*/site-packages"
        return list(self.folder.glob(f"{site}/{pattern}.dist-info"))

    def _pip(self, *arguments: str) -> None:
        if run_aside([str(self.python), "-I", "-m", "pip", *arguments]):
            raise InstallError(
                "The install stopped: pip gives the cause above. "
                "Check the network and the free disk space, then run this again to carry on."
            )
