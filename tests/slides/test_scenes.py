"""Every scene of a TIFF is found, and no level, focal plane or label is taken for one."""

import cv2
import numpy as np
import pytest

from engine.slides.opening import count_scenes, open_slide
from tests.support import scanner_files as made
from tests.support import slide_files as files

A, B = (files.tissue((320, 256), seed) for seed in (0, 1))
HALF = files.tissue((160, 128), seed=2)
LABEL = files.tissue((110, 100), seed=3, stain="Giemsa")
SOFT = cv2.GaussianBlur(A, (0, 0), 4)
REDUCED, STRIPS = {"subfiletype": 1}, {"tile": None}
APERIO = {"description": "Aperio Image Library v12\r\n320x256|MPP = 0.5"}


def by(pixels, factor):
    return files.shrink(pixels, factor)


def ome(name=None, mpp=None, **options):
    stated = {"Name": name, "PhysicalSizeX": mpp}
    return {"metadata": {key: value for key, value in stated.items() if value}, **options}


LAYOUTS = {
    "pages of one size.tif": ([(A, {}), (B, {})], [A, B]),
    "compressed.tif": ([(A, {"compression": "zlib"}), (B, {"compression": "zlib"})], [A, B]),
    "one array.tif": ([(np.stack([A, B]), {"metadata": {}})], [A, B]),
    "strips.tif": ([(A, STRIPS), (B, STRIPS)], [A, B]),
    "the size of a level.tif": ([(A, {}), (HALF, {}), (by(A, 4), {})], [A, HALF]),
    "levels last.tif": ([(A, {}), (B, {}), (by(A, 4), REDUCED), (by(B, 4), REDUCED)], [A, B]),
    "subifds.tif": (
        [(A, {"subifds": 1}), (by(A, 2), REDUCED), (B, {"subifds": 1}), (by(B, 2), REDUCED)],
        [A, B],
    ),
    "focal planes.tif": ([(SOFT, {}), (A, {}), (SOFT, {})], [A]),
    "unmarked label.tif": ([(A, {}), (LABEL, STRIPS), (by(A, 2), {})], [A]),
    "two pyramids.svs": (
        [(A, APERIO), (by(A, 8), STRIPS), (by(A, 4), {}), (HALF, APERIO), (by(HALF, 2), {})],
        [A, HALF],
    ),
    "no thumbnail.svs": ([(A, APERIO), (B, APERIO), (LABEL, STRIPS)], [A, B]),
    "smallest first.ome.tif": ([(HALF, ome()), (A, ome()), (B, ome())], [HALF, A, B]),
    "levels as series.ome.tif": (
        [
            (A, ome("a.svs #1", 0.5)),
            (by(A, 4), ome("a.svs #2", 0.5)),
            (B, ome("a.svs #3", 0.5)),
            (by(B, 2), ome("a.svs #4")),
            (LABEL, ome("a.svs #5")),
        ],
        [A, B],
    ),
    "larger overview.ome.tif": ([(B, ome(None, 8)), (HALF, ome(None, 0.5))], [HALF]),
    "coarse scene.ome.tif": ([(B, ome("Scene 1", 8)), (HALF, ome("Scene 2", 0.5))], [B, HALF]),
    "stacks.ome.tif": (
        [(np.stack([SOFT, one, SOFT]), {"metadata": {"axes": "ZYXS"}}) for one in (A, B)],
        [A, B],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_scenes_of_each_layout(tmp_path, name):
    pages, scenes = LAYOUTS[name]
    path = made.write_pages(tmp_path / name, pages, ome=".ome" in name)
    assert count_scenes(path) == len(scenes)
    for number, pixels in enumerate(scenes, len(scenes) > 1):
        with open_slide(path, number) as slide:
            assert np.array_equal(slide.thumbnail(pixels.shape[1]), pixels)
            assert files.mean_error(slide.thumbnail(pixels.shape[1] // 4), by(pixels, 4)) < 1


@pytest.mark.parametrize(
    "name",
    ["Label", "macro image", "a.svs [label]", "Slide Overview", "SlidePreview", "a.vsi Label"],
)
def test_named_images_are_never_scenes(tmp_path, name):
    pages = [(A, ome("macro metastasis", 1)), (B, ome(name, 1))]
    assert count_scenes(made.write_pages(tmp_path / "a.ome.tif", pages, ome=True)) == 1


def test_an_unnamed_image_is_not_left_out_in_silence(tmp_path):
    path = made.write_pages(tmp_path / "a.tif", [(A, {}), (LABEL, STRIPS)])
    with open_slide(path) as slide:
        assert "left out: 110 × 100 px" in slide.warnings[0]


def test_one_file_of_an_ome_set_says_so(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{c}" PlaneCount="1"><UUID FileName="{c}.ome.tif">{c}</UUID></TiffData>'
        for c in range(3)
    )
    sizes = 'SizeX="320" SizeY="256" SizeC="3" SizeZ="1" SizeT="1" DimensionOrder="XYCZT"'
    xml = (
        f'<?xml version="1.0"?><OME UUID="0"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
    )
    page = A[..., 0], {"description": xml, "photometric": "minisblack"}
    with open_slide(made.write_pages(tmp_path / "0.ome.tif", [page], ome=False)) as slide:
        assert slide.warnings == ["The file is one of an OME set, and is read on its own."]


def test_each_scene_has_its_own_scale(tmp_path):
    ome_tiff = made.write_pages(
        tmp_path / "a.ome.tif", [(A, ome(None, 1)), (B, ome(None, 0.25))], ome=True
    )
    leica = made.write_scn(tmp_path / "a.scn", [([A], (100, 100), 1), ([B], (900, 900), 0.25)])
    for path in (ome_tiff, leica):
        assert count_scenes(path) == 2
        for scene, (pixels, mpp) in enumerate([(A, 1), (B, 0.25)], 1):
            with open_slide(path, scene) as slide:
                assert slide.mpp == mpp and np.array_equal(slide.thumbnail(320), pixels)


@pytest.mark.parametrize("mark", [{}, REDUCED])
def test_an_svs_with_no_thumbnail_keeps_its_levels(tmp_path, mark):
    darker = by(A, 4) - 20
    with open_slide(made.write_pages(tmp_path / "a.svs", [(A, APERIO), (darker, mark)])) as slide:
        assert np.array_equal(slide.thumbnail(80), darker)
