"""What is kept as tissue on a slide, and what is not."""

import cv2
import numpy as np
import pytest

from engine.slides.opening import open_slide
from engine.slides.tissue import detect_tissue
from tests.support import slide_files as files

SIZE = (1100, 830)
LEFT, RIGHT = files.disc(SIZE, (280, 400), 200), files.disc(SIZE, (800, 400), 200)
PENS = {"green": (20, 130, 80), "blue": (25, 50, 170), "black": (25, 25, 30), "red": (215, 30, 40)}


@pytest.fixture
def mask_of(tmp_path):
    def detect(pixels):
        path = files.write_tiff(tmp_path / "a.tif", pixels, compression="jpeg")
        with open_slide(path) as slide:
            found = detect_tissue(slide)
        assert found.downsample == 1 and found.mask.shape == pixels.shape[:2]
        return found.mask

    return detect


def section(where, stain="H&E"):
    return np.where(where[..., None], files.tissue(SIZE, stain=stain), files.glass(SIZE))


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize("stain", files.STAINS)
def test_any_stain(mask_of, stain):
    assert overlap(mask_of(section(LEFT | RIGHT, stain)), LEFT | RIGHT) > 0.95


@pytest.mark.parametrize("stain", files.STAINS)
def test_a_crop_with_no_glass_is_all_tissue(mask_of, stain):
    assert mask_of(files.tissue((500, 400), stain=stain)).mean() > 0.99


def test_a_faded_piece_beside_a_strong_one(mask_of):
    pixels = section(LEFT | RIGHT)
    pixels[RIGHT] = pixels[RIGHT] * 0.15 + np.multiply(files.GLASS, 0.85)
    assert overlap(mask_of(pixels), LEFT | RIGHT) > 0.93


def test_weak_counterstain_around_one_brown_spot(mask_of):
    pixels = section(LEFT, "IHC")
    pixels[files.disc(SIZE, (280, 400), 40)] = (110, 65, 30)
    assert overlap(mask_of(pixels), LEFT) > 0.95


def test_fat(mask_of):
    cells = np.random.default_rng(0).random(SIZE[::-1]) > 0.002
    labels = cv2.distanceTransformWithLabels(np.uint8(cells), cv2.DIST_L2, 5)[1]
    walls = (labels != np.roll(labels, 1, 0)) | (labels != np.roll(labels, 1, 1))
    pixels = section(LEFT)
    pixels[walls & RIGHT] = (228, 200, 220)
    assert overlap(mask_of(pixels), LEFT | RIGHT) > 0.9


def test_a_needle_biopsy_and_microarray_cores(mask_of):
    truth = cv2.line(np.zeros(SIZE[::-1], np.uint8), (50, 60), (1000, 200), 1, 14) > 0
    for x in range(100, 1000, 60):
        truth |= files.disc(SIZE, (x, 600), 14)
    mask = mask_of(section(truth))
    assert mask[truth].mean() > 0.98 and overlap(mask, truth) > 0.7


def test_grey_and_fluorescent_images(mask_of):
    grey = cv2.cvtColor(section(LEFT), cv2.COLOR_RGB2GRAY)
    assert overlap(mask_of(np.dstack([grey] * 3)), LEFT) > 0.95
    assert overlap(mask_of(np.dstack([0 * grey, (255 - grey) // 2, 0 * grey])), LEFT) > 0.95


def test_a_hole_is_left_out(mask_of):
    ring = LEFT & ~files.disc(SIZE, (280, 400), 90)
    assert overlap(mask_of(section(ring)), ring) > 0.93


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("width", [5, 30])
@pytest.mark.parametrize("opacity", [0.8, 1])
def test_pen_on_glass_and_tissue(mask_of, pen, width, opacity):
    stroke = cv2.line(np.zeros(SIZE[::-1], np.uint8), (150, 300), (1000, 500), 1, width) > 0
    pixels = section(LEFT)
    pixels[stroke] = pixels[stroke] * (1 - opacity) + np.multiply(PENS[pen], opacity)
    mask = mask_of(pixels)
    assert mask[stroke & ~LEFT].mean() < 0.02 and mask[stroke].mean() < 0.2
    assert overlap(mask, LEFT & ~stroke) > 0.92


def test_blue_collagen_strewn_through_red_tissue_is_not_pen(mask_of):
    pixels = files.tissue(SIZE)
    collagen = files.texture(SIZE, seed=5, grain=14) > 1.3
    pixels[collagen] = files.tissue(SIZE, stain="Giemsa")[collagen]
    assert mask_of(pixels)[collagen].mean() > 0.9


def test_blue_pen_beside_blue_tissue(mask_of):
    pixels = cv2.line(section(LEFT, "Giemsa"), (600, 100), (900, 700), PENS["blue"], 30)
    assert overlap(mask_of(pixels), LEFT) > 0.95


@pytest.mark.parametrize(("shade", "width"), [(0, 80), (60, 30), (130, 4)])
def test_a_dark_border(mask_of, shade, width):
    pixels = cv2.rectangle(section(RIGHT), (10, 10), (1090, 820), (shade,) * 3, width)
    assert overlap(mask_of(pixels), RIGHT) > 0.95


@pytest.mark.parametrize("shade", [0, 255])
def test_tinted_glass_beside_an_unscanned_area(mask_of, shade):
    pixels = (section(LEFT) * [0.97, 0.91, 0.96]).astype(np.uint8)
    pixels[:, 520:] = shade
    assert overlap(mask_of(pixels), LEFT) > 0.95


@pytest.mark.parametrize("noise", [0, 2, 8])
def test_bare_glass(mask_of, noise):
    assert not mask_of(files.glass(SIZE, noise=noise)).any()


def test_one_small_piece_on_a_large_slide_whose_edge_tiles_are_padded(tmp_path):
    pixels = np.full((6001, 6003, 3), files.GLASS, np.uint8)
    pixels[5000:5600, 4000:4600] = files.tissue((600, 600), grain=5)
    with open_slide(files.write_tiff(tmp_path / "a.tif", pixels, compression="jpeg")) as slide:
        found = detect_tissue(slide)
    assert found.overview.shape[:2] == found.mask.shape == (1501, 1501)
    truth = np.zeros_like(found.mask)
    truth[1250:1400, 1000:1150] = True
    assert overlap(found.mask, truth) > 0.85


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (40, 40)])
def test_tiny_images(mask_of, size):
    assert not mask_of(files.glass(size)).any()


def test_stain_that_was_left_on_the_glass(mask_of):
    blotches = cv2.GaussianBlur(np.random.default_rng(0).normal(size=SIZE[::-1]), (0, 0), 12)
    film = 8 * (1 + blotches / blotches.std()).clip(0)
    pixels = section(LEFT)
    pixels[~LEFT] = (pixels - film[..., None] * (0.3, 1, 0.1)).clip(0)[~LEFT]
    assert overlap(mask_of(pixels), LEFT) > 0.93


def test_the_faintest_real_fat_is_whole(shared_data):
    with open_slide(shared_data / "slides" / "mucinous-adenocarcinoma-colon_HE.tif") as slide:
        mask = detect_tissue(slide).mask
    height, width = mask.shape
    fat = mask[int(0.67 * height) : int(0.88 * height), int(0.64 * width) : int(0.83 * width)]
    assert fat.mean() > 0.99
