"""Turned crops of real tissue, cut without the product's own reader, are placed on their slides."""

import numpy as np
import pytest
from PIL import Image

from engine import Archive, Region
from engine.regions import closer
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


@pytest.fixture(scope="module")
def scanned(shared_data, tmp_path_factory):
    """The 40x scan, and views 0.1 mm across from all over its tissue."""
    archive = Archive.open(tmp_path_factory.mktemp("scan"))
    archive.index(shared_data / "scans")
    (slide,) = archive.slides()
    places, rng = archive._open_sets.similar().vectors(0).places, np.random.default_rng(1)
    centres = rng.permutation(places[places[:, 2] == places[0, 2], :2])[:6].tolist()
    regions = [Region(x, y, 380, 380, rng.uniform(-180, 180), y > x) for x, y in centres]
    with archive.pictures.open(slide.slide_id) as opened:
        views = [(opened.read_region(region, (380, 380)), region) for region in regions]
    return archive, slide.slide_id, views


def test_views_a_tenth_of_a_millimetre_across_are_placed(scanned):
    archive, slide_id, views = scanned
    for image, region in views:
        assert_found(archive.search(image, k=1), slide_id, region)


def test_finer_keypoints_place_what_the_stored_ones_cannot(scanned, monkeypatch):
    archive, slide_id, ((image, region), *_) = scanned
    monkeypatch.setattr("engine.regions.locating.Locator.look", lambda *_, **__: None)
    monkeypatch.setattr(closer, "_likeliest_slides", lambda *_: {})
    assert_found(archive.search(image, k=1), slide_id, region)


def test_such_views_are_not_placed_on_other_lungs(scanned, lungs):
    for image, _ in scanned[2][:3]:
        assert not any(hit.placed for hit in lungs[0].search(image, k=1).hits)
