import shutil

import pytest

from engine import Archive
from tests.support.cases import write_cohort


@pytest.fixture(scope="session")
def feature_cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("feature_cohort"))


@pytest.fixture(scope="session")
def untrained(feature_cohort, tmp_path_factory):
    """Tests must not change it."""
    archive = Archive.open(tmp_path_factory.mktemp("untrained"))
    labels = feature_cohort / "labels.csv"
    archive.import_features(feature_cohort / "features", encoder="toy", labels=labels)
    return archive


@pytest.fixture(scope="session")
def trained(untrained, tmp_path_factory):
    """Tests must not change it."""
    folder = shutil.copytree(untrained.path, tmp_path_factory.mktemp("trained") / "archive")
    archive = Archive.open(folder)
    archive.train()
    return archive


@pytest.fixture
def archive(trained, tmp_path):
    """A trained archive that a test may change."""
    return Archive.open(shutil.copytree(trained.path, tmp_path / "archive"))
