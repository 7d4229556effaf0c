import shutil

import pytest

from engine.archive import Archive
from engine.exchange.tables import read_label_table
from engine.ingest.indexing import index_files
from engine.sets.keypoints import keypoint_set
from engine.sets.settings import STANDARD
from engine.store.folder import Store
from tests.support.evaluation import write_bags, write_slides


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def indexed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pixels")
    table = write_slides(folder / "slides")
    store, sets = Store(folder / "archive"), [STANDARD, keypoint_set(STANDARD.mpp)]
    index_files(store, folder / "slides", sets, table=read_label_table(table), generated=True)
    return folder / "archive"


@pytest.fixture(scope="session")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    table = write_bags(folder / "bags")
    Archive.open(folder / "archive").import_features(folder / "bags", encoder="toy", labels=table)
    return folder / "archive"


@pytest.fixture
def archive(indexed, tmp_path):
    return Archive.open(shutil.copytree(indexed, tmp_path / "archive"))


@pytest.fixture
def cohort(imported, tmp_path):
    return Archive.open(shutil.copytree(imported, tmp_path / "cohort"))
