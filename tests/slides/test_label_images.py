"""A label or an overview can show a patient's name, and is never read as the scan."""

import numpy as np
import pytest
import tifffile

from engine.errors import SlideScoutError
from engine.slides.opening import open_slide
from tests.support import slide_files as files

SCAN = files.tissue((320, 256))
TILED = {"tile": (128, 128)}
APERIO = "Aperio Image Library v12\r\n"


def label(width, height):
    return np.zeros((height, width, 3), np.uint8)


def write(path, pages, ome=False):
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        for pixels, options in pages:
            tiff.write(pixels, **{"photometric": "rgb", "metadata": None, **options})
    return path


def assert_shows_only_the_scan(path):
    with open_slide(path) as slide:
        assert np.array_equal(slide.thumbnail(320), SCAN)
        assert files.mean_error(slide.thumbnail(80), files.shrink(SCAN, 4)) < 5


MARKS = [
    {"description": "Label"},
    {"description": "Label_Image"},
    {"description": "thumbnail"},
    {"description": "Scanner 1.0\r\nmacro 1280x431"},
    {"extratags": [(285, "s", 0, "Overview")]},
    {"subfiletype": 9},
]


@pytest.mark.parametrize("mark", MARKS, ids=str)
@pytest.mark.parametrize("size", [(100, 90), (700, 300)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_marked_page_of_any_size_and_place(tmp_path, mark, size, order):
    pages = [(label(*size), TILED | mark), (SCAN, TILED)][::order]
    assert_shows_only_the_scan(write(tmp_path / "a.tif", pages))


@pytest.mark.parametrize("mark", MARKS, ids=str)
def test_a_label_that_has_the_size_of_a_reduced_level(tmp_path, mark):
    assert_shows_only_the_scan(write(tmp_path / "a.tif", [(SCAN, TILED), (label(80, 64), mark)]))


@pytest.mark.parametrize(
    ("first", "scan"),
    [((label(100, 90), {}), {}), ((label(700, 300), {}), TILED)],
    ids=["smaller", "in strips beside tiles"],
)
def test_an_unmarked_page(tmp_path, first, scan):
    assert_shows_only_the_scan(write(tmp_path / "a.tif", [first, (SCAN, scan)]))


@pytest.mark.parametrize("name", ["label", "macro image", "a.vsi - overview"])
def test_ome_images_by_name(tmp_path, name):
    pages = [
        (label(700, 300), TILED | {"metadata": {"Name": name}}),
        (SCAN, TILED | {"metadata": {"Name": "macro metastasis, label 3"}}),
    ]
    assert_shows_only_the_scan(write(tmp_path / "a.ome.tif", pages, ome=True))


def test_an_aperio_scan_smaller_than_its_label_and_macro(tmp_path):
    pages = [
        (SCAN, TILED | {"description": f"{APERIO}320x256|MPP = 0.5"}),
        (files.shrink(SCAN, 2), {"description": f"{APERIO}320x256 -> 160x128"}),
        (label(387, 463), {"subfiletype": 1}),
        (label(1280, 431), {"subfiletype": 9}),
    ]
    assert_shows_only_the_scan(write(tmp_path / "a.svs", pages))


def test_a_file_with_no_scan_is_refused(tmp_path):
    path = write(tmp_path / "a.tif", [(label(387, 463), {"description": f"{APERIO}label 387x463"})])
    with pytest.raises(SlideScoutError, match=r"a\.tif holds only a label"):
        open_slide(path)
