import gc
import os
import shutil
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from tests.support.reuse import built_once, remembering

SLOW_FIRST = ("browser", "archive", "dashboard", "demo")

# Tests run a process a core, and idle numerical threads would spin on the other cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# A library's pytest plugin may have loaded NumPy already.
threadpool_limits(int(os.environ["OPENBLAS_NUM_THREADS"]), "blas")

# Without bytecode, each of the many processes that tests start would compile the engine again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking PyTorch and the other imports again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Folders with long files go first, so that no core is left to finish one alone."""
    places = {folder: place for place, folder in enumerate(SLOW_FIRST)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


@pytest.fixture(scope="session")
def remembered_run():
    from engine.encoders.onnx_runtime import OnnxRuntime

    return remembering(OnnxRuntime.run)


@pytest.fixture(scope="module", autouse=True)
def remembered_networks(remembered_run):
    """Most tests index the same few slides. `tests/encoders` runs the networks every time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("engine.encoders.onnx_runtime.OnnxRuntime.run", remembered_run)
        yield


@pytest.fixture
def brief_training(monkeypatch):
    """One epoch, for a test that needs a model but not that its attention be any good."""
    monkeypatch.setattr("engine.learning.fitting._MOST_EPOCHS", 1)


@pytest.fixture(scope="session")
def shared_data():
    """Real public data, which is kept beside the checkout and never committed."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def cohort_archive(tmp_path_factory):
    """Five generated slides, indexed with the real encoder. Tests must not change it."""
    from engine import Archive
    from tests.support.archives import write_cohort

    def build(folder):
        slides = write_cohort(folder / "slides", side=1100)
        report = Archive.open(folder / "archive").index(slides, labels=slides / "labels.csv")
        assert [result.status for result in report.files] == ["indexed"] * 5

    built = built_once(tmp_path_factory, "cohort", build) / "archive"
    return Archive.open(shutil.copytree(built, tmp_path_factory.mktemp("cohort") / "archive"))
