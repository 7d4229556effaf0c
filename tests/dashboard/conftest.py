import shutil

import pytest

from engine.archive import Archive
from engine.dashboard import archives
from tests.support.dashboard_archives import write_features, write_slides


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def slides_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pixels") / "slides"
    Archive.open(folder.parent / "archive").index(folder, labels=write_slides(folder))
    return folder


@pytest.fixture(scope="session")
def features_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features") / "bags"
    archive = Archive.open(folder.parent / "archive")
    archive.import_features(folder, encoder="toy", labels=write_features(folder))
    archive.train()
    return folder


def _served_copy(inputs, tmp_path):
    archives.set_home(shutil.copytree(inputs.parent / "archive", tmp_path / "archive"))
    return archives.home()


@pytest.fixture
def archive(slides_folder, tmp_path):
    return _served_copy(slides_folder, tmp_path)


@pytest.fixture
def feature_archive(features_folder, tmp_path):
    return _served_copy(features_folder, tmp_path)
