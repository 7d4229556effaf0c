"""Turned crops of real tissue, cut without the product's own reader, are placed on their slides."""

import numpy as np
import pytest
from PIL import Image

from engine import Archive, Region
from tests.support.archives import assert_found, cut


@pytest.fixture(scope="module")
def lungs(shared_data, tmp_path_factory):
    paths = sorted((shared_data / "luad" / "images").iterdir())[:5]
    archive = Archive.open(tmp_path_factory.mktemp("lungs"))
    assert [file.status for file in archive.index(paths[:4], mpp=1).files] == ["indexed"] * 4
    return archive, paths


def crop_of(path, angle, zoom, mirrored):
    pixels = np.asarray(Image.open(path).convert("RGB"))
    height, width = pixels.shape[:2]
    side = 0.55 * min(width, height)
    region = Region(0.52 * width, 0.48 * height, side, 0.75 * side, angle, mirrored)
    return cut(pixels, region, zoom), region


@pytest.mark.parametrize(
    ("number", "angle", "zoom", "mirrored"),
    [(0, 37, 1, False), (1, -122, 0.6, True), (2, 180, 1.5, False), (3, 81, 0.8, True)],
)
def test_a_turned_crop_is_placed(lungs, number, angle, zoom, mirrored):
    archive, paths = lungs
    image, region = crop_of(paths[number], angle, zoom, mirrored)
    assert_found(archive.search(image, k=3), paths[number].stem, region)


def test_a_crop_of_another_lung_is_not(lungs):
    archive, paths = lungs
    assert not any(hit.placed for hit in archive.search(crop_of(paths[4], 20, 1, False)[0]).hits)
