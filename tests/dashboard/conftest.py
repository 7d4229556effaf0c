import shutil

import pytest

from engine.archive import Archive
from engine.dashboard import archives
from tests.support.dashboard_archives import write_features, write_slides
from tests.support.reuse import built_once


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def slides_folder(tmp_path_factory):
    def build(root):
        Archive.open(root / "archive").index(root / "slides", labels=write_slides(root / "slides"))

    return built_once(tmp_path_factory, "dashboard-pixels", build) / "slides"


@pytest.fixture(scope="session")
def features_folder(tmp_path_factory):
    def build(root):
        archive = Archive.open(root / "archive")
        archive.import_features(root / "bags", encoder="toy", labels=write_features(root / "bags"))
        archive.train()

    return built_once(tmp_path_factory, "dashboard-features", build) / "bags"


def _served_copy(inputs, tmp_path):
    archives.set_home(shutil.copytree(inputs.parent / "archive", tmp_path / "archive"))
    return archives.home()


@pytest.fixture
def archive(slides_folder, tmp_path):
    return _served_copy(slides_folder, tmp_path)


@pytest.fixture
def feature_archive(features_folder, tmp_path):
    return _served_copy(features_folder, tmp_path)
