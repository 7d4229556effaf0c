import ast
import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from PIL import Image
from playwright.sync_api import expect

from engine import Region
from tests.support.archives import cut, pixels_of, write_slide
from tests.support.browser import chromium, dashboard, viewer_canvas

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return zipfile.ZipFile(built)


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The programs of a new environment that holds the wheel and borrows our libraries."""
    home = tmp_path_factory.mktemp("user")
    venv.create(home / "venv")
    paths = sysconfig.get_paths("venv", vars={"base": home / "venv"})
    python = Path(paths["scripts"], "python.exe" if os.name == "nt" else "python")
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel.filename], check=True)
    Path(paths["purelib"], "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return Path(paths["scripts"])


@pytest.fixture
def run_installed(scripts, tmp_path):
    unset = ("PYTHONPATH", "SLIDESCOUT_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}

    def run_installed(program, *arguments):
        command = [scripts / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run_installed


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def imported_modules(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_the_wheel_is_one_package_with_every_source_file(wheel):
    sources = [*ROOT.glob("engine/**/*"), *ROOT.glob("pages/**/*"), ROOT / "app.py"]
    expected = {
        "engine/" + path.relative_to(ROOT).as_posix().removeprefix("engine/")
        for path in sources
        if path.is_file() and not path.name.startswith(".") and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert {".py", ".sql", ".js"} <= {Path(name).suffix for name in expected}


def test_every_imported_library_is_declared(wheel):
    (metadata,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    required = re.findall(r"^Requires-Dist: ([\w.-]+)", wheel.read(metadata).decode(), re.M)
    # run.py swaps in faiss-gpu, and dask's extra brings distributed.
    declared = {"faiss-gpu", "distributed", *map(canonical, required)}
    sources = [wheel.read(name) for name in wheel.namelist() if name.endswith(".py")]
    modules = {module for source in sources for module in imported_modules(source)}
    providers = packages_distributions()
    undeclared = {
        module
        for module in modules - sys.stdlib_module_names - {"engine"}
        if declared.isdisjoint(map(canonical, providers.get(module, [])))
    }
    assert not undeclared


def test_the_installed_command_runs(run_installed):
    assert {"index", "search", "serve", "demo"} <= set(
        re.findall(r"\w+", run_installed("slidescout", "--help"))
    )


def test_the_installed_package_finds_its_app_and_keeps_data_elsewhere(run_installed):
    script = (
        "import json, sys, platformdirs; from engine.locations import *;"
        "paths = sys.prefix, app_folder(), default_archive(), platformdirs.user_data_dir();"
        "print(json.dumps(list(map(str, paths))))"
    )
    prefix, app, archive, user_data = map(Path, json.loads(run_installed("python", "-c", script)))
    assert app.is_relative_to(prefix.resolve())
    assert (app / "app.py").is_file()
    assert len(list(app.glob("pages/*.py"))) == len(list(ROOT.glob("pages/*.py"))) > 0
    assert archive == user_data / "slidescout" / "archive"


def test_the_installed_command_indexes_searches_and_serves(run_installed, scripts, tmp_path):
    write_slide(tmp_path / "slides", "colon-1")
    Image.fromarray(cut(pixels_of("colon-1", 500), Region(250, 250, 300, 260, 25))).save(
        tmp_path / "query.png"
    )
    run_installed("slidescout", "index", "slides", "--archive", "archive")
    found = json.loads(
        run_installed("slidescout", "search", "query.png", "--archive", "archive", "--json")
    )
    assert (found["hits"][0]["slide_id"], found["hits"][0]["same_tissue"]) == ("colon-1", True)

    served = dashboard(tmp_path / "archive", [scripts / "slidescout"], tmp_path, PYTHONPATH="")
    with chromium() as browser, served as server:
        page = browser.new_page()
        page.goto(server.link())
        page.locator("input[type=file]").set_input_files(tmp_path / "query.png")
        expect(page.get_by_text("this picture is from colon-1")).to_be_visible()
        viewer_canvas(page)
