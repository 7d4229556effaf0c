import shutil

import pytest
from PIL import Image

from engine import Archive, Region
from tests.support.archives import cut
from tests.support.exports import named_archive, slide_pixels


@pytest.fixture(scope="session")
def named(tmp_path_factory):
    """Tests must not change it."""
    return named_archive(tmp_path_factory.mktemp("named"))


@pytest.fixture
def copy(named, tmp_path):
    return Archive.open(shutil.copytree(named.path, tmp_path / "copy"))


@pytest.fixture(scope="session")
def screenshot(named):
    path = named.path.parent / "Smith S21-0417.png"
    Image.fromarray(cut(slide_pixels("S21-0417"), Region(250, 250, 240, 180, 25))).save(path)
    return path


@pytest.fixture(scope="session")
def result(named, screenshot):
    return named.search(screenshot, k=14)
