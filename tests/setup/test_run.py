import ast
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import run

PYPROJECT = '[project.optional-dependencies]\ndev = ["ruff"]\ncluster = ["dask"]\n'
SITE = "Lib/site-packages" if os.name == "nt" else "lib/python3/site-packages"


class FakeTools:
    """Stands in for venv and pip, leaving the traces that they would."""

    def __init__(self, root):
        self.root = root
        self.environment = run.Environment(root)
        self.site = self.environment.folder / SITE
        self.calls = []
        self.install_ends = lambda: 0

    def __call__(self, command):
        if command[1:3] == ["-m", "venv"]:
            self.calls.append("venv")
            self.environment.python.parent.mkdir()
            self.environment.python.touch()
            return 0
        verb, *arguments = command[command.index("pip") + 1 :]
        self.calls.append("link" if "--editable" in arguments else " ".join([verb, *arguments]))
        if "--editable" in arguments:
            return 0
        for name in arguments:
            if verb == "install":
                self.add(name.partition(">")[0])
            else:
                shutil.rmtree(self.info(name), ignore_errors=True)
        return self.install_ends()

    def info(self, name):
        return self.site / f"{name.replace('-', '_')}-1.0.dist-info"

    def add(self, name):
        self.info(name).mkdir(parents=True, exist_ok=True)
        (self.info(name) / "INSTALLER").touch()

    def prepare(self, dev=False):
        self.calls = []
        self.environment.prepare(dev=dev)
        return self.calls

    def require(self, text):
        (self.root / "requirements.txt").write_text(text)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    tools = FakeTools(tmp_path)
    tools.require("# Heading\n\nnumpy>=2\nfaiss-cpu>=1.15  # or faiss-gpu\n")
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "run_aside", tools)
    monkeypatch.setattr(run, "has_nvidia_driver", lambda: False)
    monkeypatch.setattr(run.Environment, "_has_working_pip", lambda self: self.python.exists())
    return tools


def test_the_second_start_installs_nothing(tools):
    assert tools.prepare() == ["venv", "install numpy>=2 faiss-cpu>=1.15", "link"]
    assert tools.prepare() == []


def test_changed_requirements_are_installed_into_the_same_environment(tools):
    tools.prepare()
    tools.require("# Another heading\nnumpy>=2\nfaiss-cpu>=1.15\n")
    assert tools.prepare() == []
    tools.require("numpy>=3\n")
    assert tools.prepare() == ["install numpy>=3", "link"]


def test_tools_are_added_once_for_tests(tools):
    tools.prepare()
    assert tools.prepare(dev=True) == ["install numpy>=2 faiss-cpu>=1.15 ruff dask", "link"]
    assert tools.prepare() == tools.prepare(dev=True) == []


def test_a_failed_install_says_so_and_is_tried_again(tools, capsys):
    tools.install_ends = lambda: 1
    assert run.main(["slides"]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert "run this again" in output.err.splitlines()[-1]
    tools.install_ends = lambda: 0
    assert tools.prepare() == ["install numpy>=2 faiss-cpu>=1.15", "link"]


def test_an_interrupted_install_forgets_the_package_that_was_half_written(tools):
    def interrupt():
        tools.info("torch").mkdir()
        raise KeyboardInterrupt

    tools.install_ends = interrupt
    assert run.main([]) == 130
    tools.install_ends = lambda: 0
    assert "install numpy>=2 faiss-cpu>=1.15" in tools.prepare()
    assert not tools.info("torch").exists()


def test_an_environment_whose_python_is_gone_is_made_afresh(tools):
    tools.prepare()
    tools.add("leftover")
    tools.environment.python.unlink()
    assert tools.prepare()[0] == "venv"
    assert not tools.info("leftover").exists()


def test_a_driver_swaps_faiss_and_the_choice_outlasts_it(tools, monkeypatch):
    tools.prepare()
    monkeypatch.setattr(run, "has_nvidia_driver", lambda: True)
    assert tools.prepare()[:2] == [
        "uninstall --yes faiss-cpu faiss-gpu",
        "install numpy>=2 faiss-gpu>=1.15",
    ]
    monkeypatch.setattr(run, "has_nvidia_driver", lambda: False)
    assert tools.prepare() == []
    tools.require("faiss-cpu>=1.16\n")
    assert tools.prepare() == ["install faiss-gpu>=1.16", "link"]
    assert not tools.info("faiss-cpu").exists()


def test_faiss_cpu_installed_over_faiss_gpu_is_undone(tools, monkeypatch):
    monkeypatch.setattr(run, "has_nvidia_driver", lambda: True)
    tools.prepare()
    tools.add("faiss-cpu")
    assert tools.prepare()[0] == "uninstall --yes faiss-cpu faiss-gpu"
    assert [path.name for path in tools.site.glob("faiss*")] == ["faiss_gpu-1.0.dist-info"]


@pytest.mark.parametrize(
    ("system", "machine", "driver", "expected"),
    [
        ("Linux", "x86_64", True, True),
        ("Linux", "x86_64", False, False),
        ("Linux", "aarch64", True, False),
        ("Windows", "AMD64", True, False),
    ],
)
def test_where_faiss_gpu_belongs(monkeypatch, tmp_path, system, machine, driver, expected):
    monkeypatch.setattr(run.platform, "system", lambda: system)
    monkeypatch.setattr(run.platform, "machine", lambda: machine)
    monkeypatch.setattr(run, "NVIDIA_DRIVER_FILES", [tmp_path if driver else tmp_path / "absent"])
    assert run.has_nvidia_driver() is expected


def test_a_second_install_waits_for_the_first(tools, monkeypatch):
    waiting = threading.Event()
    monkeypatch.setattr(run, "say", lambda message: "Waiting" in message and waiting.set())
    second = threading.Thread(target=lambda: tools.environment.prepare(dev=False))
    tools.install_ends = lambda: second.start() or (0 if waiting.wait(30) else 1)
    calls = tools.prepare()
    second.join()
    assert calls == ["venv", "install numpy>=2 faiss-cpu>=1.15", "link"]


def test_no_arguments_open_the_dashboard(tools, monkeypatch):
    monkeypatch.setattr(run, "run_command", lambda environment, arguments: arguments)
    assert run.main([]) == ["serve"]


@pytest.mark.parametrize(("failing", "status"), [(None, 0), ("mypy", 1), ("pytest", 1)])
def test_every_check_runs_and_any_can_fail(tools, monkeypatch, capsys, failing, status):
    commands, together = [], threading.Barrier(2, timeout=60)

    def call(command, **_):
        commands.append(command[1:])
        if command[2] in ("mypy", "pytest"):
            together.wait()
        return subprocess.CompletedProcess(command, failing in command, command[2].encode())

    monkeypatch.setattr(run.subprocess, "run", call)
    assert run.main(["test", "-k", "glass"]) == status
    assert sorted(commands) == sorted([*run.CHECKS.values(), ["-m", "pytest", "-k", "glass"]])
    output = capsys.readouterr()
    assert "mypy" in output.out
    assert output.err.endswith(f"Failed: {failing}\n" if failing else "All checks passed\n")


def test_a_command_keeps_the_callers_folder_output_and_status(tmp_path):
    engine = tmp_path / "installed" / "engine"
    engine.mkdir(parents=True)
    (engine / "__init__.py").touch()
    (engine / "__main__.py").write_text(
        "import os, sys; print(os.listdir(), sys.argv[1:]); sys.exit(7)"
    )
    (tmp_path / "caller").mkdir()
    (tmp_path / "caller" / "engine.py").write_text("print('the wrong engine')")
    script = (
        f"import runpy, sys, types; run = runpy.run_path({run.__file__!r});"
        "run['run_aside']([sys.executable, '-c', 'print(\"installing\")']);"
        "environment = types.SimpleNamespace(python=sys.executable);"
        "sys.exit(run['run_command'](environment, ['search', 'a b.png']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path / "caller",
        env=os.environ | {"PYTHONPATH": str(engine.parent)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "['engine.py'] ['search', 'a b.png']\n"
    assert (done.returncode, done.stderr) == (7, "installing\n")


def test_an_old_python_is_told_what_to_get(monkeypatch, capsys):
    module = ast.parse(Path(run.__file__).read_text("utf-8"), feature_version=(3, 6))
    code = compile(module, "run.py", "exec")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="2"):
        patch.setattr(sys, "version_info", (3, 9, 0))
        exec(code, {"__name__": "old", "__file__": run.__file__})
    assert "needs Python 3.11 or newer" in capsys.readouterr().err
