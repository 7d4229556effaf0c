import ast
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import run
from tests.support.installing import FakeTools


@pytest.fixture
def tools(tmp_path, monkeypatch):
    return FakeTools(tmp_path, monkeypatch)


def test_a_failed_install_says_so_and_is_tried_again(tools, capsys):
    tools.install_ends = lambda: 1
    assert run.main(["slides"]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert "run this again" in output.err.splitlines()[-1]
    tools.install_ends = lambda: 0
    assert tools.prepare() == ["install numpy faiss-cpu", "link"]


def test_an_interrupted_install_forgets_the_package_that_was_half_written(tools):
    def interrupt():
        tools.info("scipy").mkdir()
        raise KeyboardInterrupt

    tools.install_ends = interrupt
    assert run.main([]) == 130
    tools.install_ends = lambda: 0
    assert "install numpy faiss-cpu" in tools.prepare()
    assert not tools.info("scipy").exists()


def test_an_unsupported_machine_is_told_before_anything_is_made(tools, capsys):
    tools.become(python=(3, 15))
    assert run.main(["demo"]) == 2
    assert "Python 3.11 to 3.14, and this is 3.15" in capsys.readouterr().err
    assert (tools.calls, tools.environment.folder.exists()) == ([], False)


def test_install_takes_a_build_and_lists_them_for_a_wrong_one(tools, capsys):
    assert (run.main(["install", "--help"]), tools.calls) == (2, [])
    assert "cu126" in capsys.readouterr().err
    assert (run.main(["install", "cpu"]), tools.calls[-1]) == (0, "uv cpu torch timm")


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
        "sys.modules['bootstrap.steps'].run_aside([sys.executable, '-c', 'print(\"installing\")']);"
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
