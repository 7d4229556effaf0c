"""Reads land on the right place, whatever the level, angle and format."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import openslide
import pytest

from engine.errors import SlideScoutError
from engine.geometry import Region, placement, transform_points
from engine.slides import resampling
from engine.slides.opening import open_slide
from engine.slides.tissue import detect_tissue
from tests.support import slide_files as files

# Just under multiples of 16, so that the levels' downsamples are as far from whole as can be.
SIZE = (3215, 2815)
SPOT = np.array([2700.3, 2310.8])


@pytest.fixture(scope="module")
def spotted():
    """Tissue, and far from the origin a clearing with a soft dark spot centred on SPOT."""
    pixels = np.tile(files.tissue((805, 704), grain=6), (4, 4, 1))[: SIZE[1], : SIZE[0]].copy()
    y, x = np.mgrid[2000:2620, 2390:3010] + 0.5
    spot = np.exp(-((x - SPOT[0]) ** 2 + (y - SPOT[1]) ** 2) / (2 * 40**2))
    pixels[2000:2620, 2390:3010] = (255 - 250 * spot).round()[..., None]
    return pixels


WRITERS = {
    "squeezed": lambda path, pixels: files.write_tiff(path, pixels, (4, 16), squeeze=True),
    "cropped": lambda path, pixels: files.write_tiff(path, pixels, (2, 4, 8, 16)),
    "jpeg": lambda path, pixels: files.write_tiff(path, pixels, (4,), True, compression="jpeg"),
    "one level": files.write_tiff,
    "openslide": lambda path, pixels: files.write_tiff(path, pixels, (4, 16)),
}


@pytest.fixture(scope="module", params=WRITERS)
def slide(request, spotted, tmp_path_factory):
    path = WRITERS[request.param](tmp_path_factory.mktemp("slides") / "spot.tif", spotted)
    opener = files.through_openslide if request.param == "openslide" else open_slide
    with opener(path) as opened:
        yield opened


def spot_on_slide(pixels, matrix):
    """Where `matrix` says that the centre of the spot's darkness is."""
    y, x = np.indices(pixels.shape[:2]) + 0.5
    places = transform_points(matrix, np.stack([x.ravel(), y.ravel()], axis=1))
    near = np.hypot(*(places - SPOT).T) < 170
    return np.average(places[near], axis=0, weights=255.0 - pixels[..., 1].ravel()[near])


def test_upright_reads_are_exact_at_every_downsample(slide):
    rng = np.random.default_rng(1)
    for downsample in (0.8, 1, 2, 4, 4.001, 8, 16, 32, *rng.uniform(1, 24, 10)):
        x, y = SPOT - 200 - rng.uniform(0, 30, 2)
        side = int(450 / downsample)
        pixels = slide.read(x, y, (side, side + 3), downsample)
        matrix = np.array([[downsample, 0, x], [0, downsample, y], [0, 0, 1]])
        assert spot_on_slide(pixels, matrix) == pytest.approx(SPOT, abs=0.1 + 0.05 * downsample)


def test_rotated_and_mirrored_reads_are_exact(slide):
    rng = np.random.default_rng(2)
    for _ in range(16):
        downsample = 2 ** rng.uniform(0, 4.5)
        size = int(700 / downsample), int(560 / downsample)
        centre = SPOT + rng.uniform(-60, 60, 2)
        region = Region(*centre, 700, 560, rng.uniform(-180, 180), rng.random() < 0.5)
        found = spot_on_slide(slide.read_region(region, size), placement(region, size))
        assert found == pytest.approx(SPOT, abs=0.1 + 0.05 * downsample)


def test_a_thumbnail_holds_all_of_level_0(slide, spotted):
    thumbnail = slide.thumbnail(300)
    assert files.mean_error(thumbnail, cv2.resize(spotted, (300, 263), interpolation=3)) < 7


def test_outside_is_white(slide, spotted):
    pixels = slide.read(SIZE[0] - 40, -20, (100, 100), 1)
    assert (pixels[:18] == 255).all() and (pixels[:, 42:] == 255).all()
    assert files.mean_error(pixels[20:, :40], spotted[:80, -40:]) < 2
    assert (slide.read(-1e12, 1e12, (8, 8), 3) == 255).all()


def test_threads_read_what_one_would(slide):
    def read(step):
        return slide.read(step * 150, step * 120, (300, 300), 1 + step % 3)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(read, range(8)))
    assert all(np.array_equal(pixels, read(step)) for step, pixels in enumerate(together))


def test_a_read_made_in_parts_has_no_seams(slide, monkeypatch):
    region = Region(1500, 1400, 900, 700, 33, mirrored=True)
    whole = slide.read_region(region, (600, 467))
    monkeypatch.setattr(resampling, "_MAX_WINDOW_PIXELS", 200**2)
    assert cv2.absdiff(slide.read_region(region, (600, 467)), whole).max() <= 2


@pytest.mark.parametrize("downsample", [1.7, 2, 2.6, 5, 70])
def test_fine_stripes_do_not_alias(tmp_path, downsample):
    stripes = np.zeros((700, 700, 3), np.uint8)
    stripes[:, ::2] = 255
    with open_slide(files.write_tiff(tmp_path / "stripes.tif", stripes)) as slide:
        pixels = slide.read(70.3, 70, (8, 8), downsample)
    assert np.abs(pixels - 127.5).max() < 35


@pytest.mark.parametrize("colours", ["ycbcr", "rgb"])
@pytest.mark.parametrize("downsample", [1, 2, 4, 8])
def test_shrunken_jpeg_decoding_agrees_with_openslide(tmp_path, downsample, colours):
    path = files.write_svs(
        tmp_path / "a.svs",
        files.tissue((960, 720), grain=4),
        compression="jpeg",
        compressionargs={"outcolorspace": colours},
    )
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        full = np.asarray(reference.read_region((0, 0), 0, (960, 720)).convert("RGB"))
        pixels = slide.read(0, 0, (960 // downsample, 720 // downsample), downsample)
    assert files.mean_error(pixels, files.shrink(full, downsample)) < 1.5


def test_a_giant_single_level_slide_is_read_in_bounded_memory(tmp_path):
    def filled(column, row):
        return 150 <= column < 160 and 170 <= row < 180

    path = files.write_repeating(
        tmp_path / "giant.tif", 100_000, files.tissue((512, 512), grain=16), filled
    )
    tracemalloc.start()
    with open_slide(path) as slide:
        found = detect_tissue(slide)
        slide.read_region(Region(50_000, 50_000, 90_000, 800, 45), (4500, 40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 2**20
    rows, columns = np.nonzero(found.mask)
    box = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) * found.downsample
    assert box == pytest.approx(np.array([150, 170, 160, 180]) * 512, abs=300)


@pytest.mark.parametrize(
    ("x", "size", "downsample"),
    [(0, (0, 5), 1), (0, (50_000, 50_000), 1), (np.nan, (5, 5), 1), (0, (5, 5), np.inf)],
)
def test_impossible_reads_are_refused(tmp_path, x, size, downsample):
    path = files.write_tiff(tmp_path / "a.tif", files.tissue((64, 64)))
    with open_slide(path) as slide, pytest.raises(SlideScoutError, match="cannot be read as"):
        slide.read(x, 0, size, downsample)
