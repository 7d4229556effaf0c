"""Stand-ins for venv, pip and uv, which leave the traces that those would."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import run
from bootstrap import environment, lockfile
from bootstrap.environment import Environment
from bootstrap.machine import Machine

SITE = "Lib/site-packages" if os.name == "nt" else "lib/python3/site-packages"
LINUX = Machine("linux", "x86_64", (2, 36))
LOCKED = {
    "base": ["numpy==2"],
    "torch": ["torch==2", "timm==1", "nvidia-cudnn-cu13==9", "triton==3"],
    "faiss-cpu": ["faiss-cpu==1"],
    "faiss-gpu": ["faiss-gpu==1", "nvidia-cublas-cu12==12"],
    "uv": ["uv==1"],
    "dev": ["ruff==1"],
}


class FakeTools:
    """`calls` names each step and its packages. At first, pip has sources of its own."""

    def __init__(self, root, monkeypatch):
        self.root, self.machine, self.calls = root, LINUX, []
        self.own_sources, self.cuda_build = True, "cu130"
        self.install_ends = lambda: 0
        self.site = self.environment.folder / SITE
        self.lock()
        monkeypatch.setattr(run, "ROOT", root)
        monkeypatch.setattr(Machine, "here", lambda: self.machine)
        monkeypatch.setattr(environment, "run_aside", self)
        monkeypatch.setattr(environment, "cuda_build", lambda: self.cuda_build)
        monkeypatch.setattr(Environment, "_has_working_pip", lambda own: own.python.exists())
        monkeypatch.setattr(Environment, "_pip_has_own_sources", lambda _: self.own_sources)

    @property
    def environment(self):
        return Environment(self.root, self.machine)

    def __call__(self, command):
        if command[1:3] == ["-m", "venv"]:
            self.calls.append("venv")
            self.environment.python.parent.mkdir()
            self.environment.python.touch()
            return 0
        if "--editable" in command:
            self.calls.append("link")
            return 0
        if "uninstall" in command:
            names = command[command.index("--yes") + 1 :]
            self.calls.append(" ".join(["uninstall", *names]))
            for name in names:
                shutil.rmtree(self.info(name), ignore_errors=True)
            return 0
        names = [pin.partition("=")[0] for pin in Path(command[-1]).read_text().splitlines()]
        by_uv = "--torch-backend" in command
        step = f"uv {command[command.index('--torch-backend') + 1]}" if by_uv else "install"
        self.calls.append(" ".join([step, *names]))
        for name in names:
            self.add(name)
        return self.install_ends()

    def info(self, name):
        return self.site / f"{name.replace('-', '_')}-1.0.dist-info"

    def add(self, name):
        self.info(name).mkdir(parents=True, exist_ok=True)
        (self.info(name) / "INSTALLER").touch()

    def become(self, **facts):
        self.machine = replace(self.machine, **facts)

    def lock(self, **changed):
        lockfile.write_lock(self.root, LOCKED | changed)

    def prepare(self, *groups, build=None):
        self.calls = []
        self.environment.prepare(*groups, build=build)
        return self.calls
