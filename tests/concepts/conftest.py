import shutil

import pytest

from engine import Archive
from tests.support.mosaics import mosaic_archive


@pytest.fixture(scope="session")
def measured(tmp_path_factory):
    """Three concepts from annotations, of which two are measured. Tests must not change it."""
    folder = tmp_path_factory.mktemp("mosaics")
    archive = mosaic_archive(folder)
    archive.concepts.teach_annotations(folder / "annotations")
    archive.concepts.measure(["Lymphoid", "Glands"])
    return archive


@pytest.fixture
def archive(measured, tmp_path):
    return Archive.open(shutil.copytree(measured.path, tmp_path / "copy"))
