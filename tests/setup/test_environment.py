import os
import sys
import threading

import pytest

from bootstrap import steps
from bootstrap.environment import Environment
from bootstrap.steps import InstallError
from engine import SlideScoutError, pytorch
from tests.support.installing import LINUX, FakeTools

FIRST = ["venv", "install numpy faiss-cpu", "link"]
TORCH = "install torch timm nvidia-cudnn-cu13"
WINDOWS = {"system": "win32", "processor": "amd64"}


@pytest.fixture
def tools(tmp_path, monkeypatch):
    tools = FakeTools(tmp_path, monkeypatch)
    monkeypatch.setattr(sys, "prefix", str(tools.environment.folder))
    return tools


def test_the_first_start_leaves_torch_out_and_the_second_installs_nothing(tools):
    assert tools.prepare() == FIRST
    assert tools.prepare() == []
    assert pytorch.torch_is_pending()


def test_only_what_a_new_lock_changes_is_installed(tools):
    tools.prepare("torch")
    tools.lock(base=["numpy==3", "scipy==1"])
    assert tools.prepare() == ["install numpy scipy"]
    tools.lock(torch=["torch==3"])
    assert tools.prepare() == ["install numpy", "install torch"]


def test_tools_are_added_once_for_tests(tools):
    tools.prepare()
    assert tools.prepare("torch", "dev") == ["install ruff", TORCH]
    assert tools.prepare() == tools.prepare("torch", "dev") == []
    assert not pytorch.torch_is_pending()


def test_an_environment_whose_python_is_gone_is_made_afresh(tools):
    tools.prepare()
    tools.add("leftover")
    tools.environment.python.unlink()
    assert tools.prepare() == FIRST
    assert not tools.info("leftover").exists()


def test_the_engine_fetches_torch_when_it_needs_it_and_again_after_a_failure(tools, monkeypatch):
    def call(command, stdin):
        assert command[1:] == [str(tools.root / "run.py"), "install"]
        try:
            tools.prepare("torch")
        except InstallError:
            return 2
        return 0

    tools.prepare()
    monkeypatch.setattr(pytorch.subprocess, "call", call)
    tools.install_ends, reports = lambda: 1, []
    with pytest.raises(SlideScoutError, match="needs PyTorch"):
        pytorch.fetch_torch(reports.append)
    assert "Installing PyTorch" in reports[0].message
    assert tools.prepare() == []
    tools.install_ends = lambda: 0
    pytorch.fetch_torch()
    assert (tools.calls, pytorch.torch_is_pending()) == ([TORCH], False)


@pytest.mark.parametrize(
    ("facts", "cuda", "last"),
    [
        ({}, None, "uv cpu torch timm"),
        ({"has_driver": True}, "cu130", f"{TORCH} triton"),
        ({"has_driver": True}, "cu126", "uv cu126 torch timm"),
        (WINDOWS, None, TORCH),
        (WINDOWS | {"has_driver": True}, "cu130", "uv cu130 torch timm"),
        ({"system": "darwin", "processor": "arm64", "release": (14, 5)}, None, TORCH),
    ],
)
def test_each_machine_gets_its_build_of_torch(tools, facts, cuda, last):
    tools.become(**facts)
    tools.own_sources, tools.cuda_build = False, cuda
    assert tools.prepare(*[] if facts else ["torch"])[-1] == last


def test_pips_own_sources_are_passed_over_only_when_asked(tools):
    tools.become(has_driver=True)
    tools.cuda_build = "cu126"
    assert tools.prepare()[-1] == f"{TORCH} triton"
    assert tools.prepare(build="cuda") == [
        "uninstall torch torchvision nvidia-cudnn-cu13",
        "install uv",
        "uv cu126 torch timm",
    ]
    tools.lock(torch=["torch==3"])
    assert tools.prepare()[-1] == "uv cu126 torch"


@pytest.mark.parametrize(
    ("setting", "own"),
    [("", False), ("index-url = http://mirror", True), ("find-links = /w", True)],
)
def test_pips_own_sources_are_read_from_its_settings(tmp_path, monkeypatch, setting, own):
    (tmp_path / "pip.conf").write_text(f"[global]\ntimeout = 9\n{setting}\n")
    for variable in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "NO_INDEX", "PROXY"):
        monkeypatch.delenv(f"PIP_{variable}", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf") if own else os.devnull)
    environment = Environment(tmp_path, LINUX)
    environment.python = sys.executable
    assert environment._pip_has_own_sources() is own


def test_an_environment_of_release_1_keeps_its_torch(tools):
    tools.own_sources = False
    tools.environment.folder.mkdir()
    tools(["python", "-m", "venv"])
    tools.add("torch")
    assert tools.prepare() == ["install numpy faiss-cpu", "link", TORCH]


def test_a_driver_swaps_faiss_and_the_choice_outlasts_it(tools):
    tools.prepare()
    tools.become(has_driver=True)
    assert tools.prepare() == [
        "uninstall faiss-cpu faiss-gpu",
        "install faiss-gpu nvidia-cublas-cu12",
        f"{TORCH} triton",
    ]
    tools.become(has_driver=False)
    assert tools.prepare() == []


def test_a_login_node_installs_for_the_cards_of_other_nodes(tools):
    assert tools.prepare(build="cuda")[1:] == [
        "install numpy faiss-gpu nvidia-cublas-cu12",
        "link",
        f"{TORCH} triton",
    ]
    assert tools.prepare() == []


def test_a_named_build_outlasts_a_failed_download_and_other_commands_go_on(tools, capsys):
    tools.own_sources = False
    tools.prepare(build="cuda")
    tools.install_ends = lambda: int(tools.calls[-1].startswith("uv "))
    with pytest.raises(InstallError):
        tools.prepare(build="cu126")
    tools.prepare()
    assert "Going on without PyTorch" in capsys.readouterr().err
    assert pytorch.torch_is_pending()
    tools.install_ends = lambda: 0
    assert tools.prepare()[-1] == "uv cu126 torch timm"


def test_faiss_cpu_installed_over_faiss_gpu_is_undone(tools):
    tools.become(has_driver=True)
    tools.prepare()
    tools.add("faiss-cpu")
    assert tools.prepare()[0] == "uninstall faiss-cpu faiss-gpu"
    assert [path.name for path in tools.site.glob("faiss*")] == ["faiss_gpu-1.0.dist-info"]


@pytest.mark.parametrize("facts", [{"processor": "aarch64"}, WINDOWS])
def test_faiss_gpu_is_only_for_linux_on_x86(tools, facts):
    tools.become(has_driver=True, **facts)
    assert tools.prepare()[:3] == FIRST


def test_a_second_install_waits_for_the_first(tools, monkeypatch):
    waiting = threading.Event()
    monkeypatch.setattr(steps, "say", lambda message: "Waiting" in message and waiting.set())
    second = threading.Thread(target=tools.environment.prepare)
    tools.install_ends = lambda: second.start() or (0 if waiting.wait(30) else 1)
    calls = tools.prepare()
    second.join()
    assert calls == FIRST
