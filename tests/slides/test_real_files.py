"""Real scanner files, where they are at hand."""

import cv2
import pytest

from engine.slides.blankness import require_tissue
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.images import load_image
from engine.slides.opening import count_scenes, open_slide
from engine.slides.screenshots import usable_pixels
from engine.slides.tissue import detect_tissue
from tests.support import slide_files as files

# Size, scale, and the share that is tissue as model-labelled from pictures of the masks.
EXPECTED = {
    "CMU-1-Small-Region": ((2220, 2967), 0.499, 0.40),
    "OS-1-detail": ((1101, 1101), 0.227, 1.0),
    "dicom_cmu-1-small-region": ((2220, 2967), 0.499, 0.40),
    "sm_image": ((50, 50), 0.499, 0.0),
    "boxes": ((300, 250), None, 0.0),
    "tcga-cr-7395-01a-01-ts1": ((4443, 3567), None, 0.64),
    "test3-TRITC 2 (560)": ((3968, 4864), 0.228, 0.81),
    "slide_with_ink": ((5600, 1000), None, 0.31),
    "tcga-green-pen": ((754, 631), None, 0.84),
    "tma_spots": ((1331, 3206), None, 0.18),
}


def test_every_format_is_found_and_read(shared_data):
    found = find_slides([shared_data / "formats"])
    assert found.refused == []
    assert sorted(map(slide_stem, found.files)) == sorted(EXPECTED)
    for path in found.files:
        size, mpp, share = EXPECTED[slide_stem(path)]
        with open_slide(path) as slide:
            assert (slide.width, slide.height) == size
            assert slide.mpp == pytest.approx(mpp, abs=0.001)
            tissue = detect_tissue(slide)
        assert tissue.mask.mean() == pytest.approx(share, abs=0.04), path.name
        assert count_scenes(path) == 1
        if share:
            require_tissue(tissue, path.name)


def test_the_dicom_copy_looks_like_its_svs(shared_data):
    svs = load_image(shared_data / "formats/CMU-1-Small-Region.svs")
    dicom = load_image(shared_data / "formats/dicom_cmu-1-small-region/level-3-frames-0-1.dcm")
    assert files.mean_error(files.shrink(svs, 4), files.shrink(dicom, 4)) < 3


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("slides/melanosiscoli_HE.tif", 5600, 4200),
        ("formats/tcga-cr-7395-01a-01-ts1.svs", 3300, 2700),
    ],
)
@pytest.mark.parametrize("downsample", [2, 4, 16])
def test_coarse_levels_line_up_with_level_0(shared_data, name, x, y, downsample):
    with open_slide(shared_data / name) as slide:
        fine = files.shrink(slide.read(x, y, (768, 768), 1), downsample)
        coarse = slide.read(x, y, fine.shape[:2], downsample)
    greens = [cv2.GaussianBlur(each[..., 1].astype("f4"), (0, 0), 1.5) for each in (fine, coarse)]
    _, warp = cv2.findTransformECC(*greens, None, cv2.MOTION_TRANSLATION)
    assert abs(warp[:, 2]).max() < 0.1


def test_nothing_is_blanked_out_of_plain_tissue(shared_data):
    for path in find_slides([shared_data / "glas", shared_data / "serial"]).files:
        assert usable_pixels(load_image(path)).mean() > 0.995, path.name
