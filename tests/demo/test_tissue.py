import cv2
import numpy as np
import openslide
import pytest

from engine.demo.pyramids import write_pyramid
from engine.demo.stains import GLASS, TRICHROME
from engine.demo.subtypes import SUBTYPES
from engine.demo.tissue import draw_tissue

SIZE = (560, 420)


def grey(pixels):
    return pixels.mean(axis=2, dtype=np.float32)


def band(pixels, fine, coarse):
    """The detail between two blurs, in the middle of the section."""
    image = grey(pixels)
    detail = cv2.GaussianBlur(image, (0, 0), fine) - cv2.GaussianBlur(image, (0, 0), coarse)
    return detail[120:-120, 150:-150]


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("subtype", SUBTYPES)
def test_a_section_is_pink_and_purple_tissue_on_glass(subtype):
    pixels = draw_tissue(subtype, SIZE, seed=1)
    assert (pixels.shape, pixels.dtype) == ((420, 560, 3), np.uint8)
    assert (pixels[[0, 0, -1, -1], [0, -1, 0, -1]] == GLASS).all()
    stained = pixels.min(axis=2) < GLASS - 10
    assert 0.35 < stained.mean() < 0.8
    red, green, blue = pixels[stained].mean(axis=0)
    assert green + 15 < min(red, blue)


@pytest.mark.parametrize("subtype", SUBTYPES)
@pytest.mark.parametrize("size", [(33, 47), (301, 20)])
def test_any_small_size_can_be_drawn(subtype, size):
    assert draw_tissue(subtype, size, seed=2).shape == (size[1], size[0], 3)


def test_the_seed_decides_everything():
    first = draw_tissue("adenocarcinoma", SIZE, seed=1)
    assert np.array_equal(first, draw_tissue("adenocarcinoma", SIZE, seed=1))
    other = draw_tissue("adenocarcinoma", SIZE, seed=2)
    assert abs(correlation(band(first, 3, 15), band(other, 3, 15))) < 0.2


@pytest.mark.parametrize("subtype", SUBTYPES)
def test_texture_does_not_repeat(subtype):
    image = grey(draw_tissue(subtype, SIZE, seed=3))
    likeness = cv2.matchTemplate(image, image[180:244, 250:314], cv2.TM_CCOEFF_NORMED)
    assert likeness[180, 250] > 0.99
    likeness[170:191, 240:261] = 0
    assert likeness.max() < 0.7


def test_the_next_cut_has_the_same_follicles_and_other_nuclei():
    first = draw_tissue("follicular hyperplasia", SIZE, seed=1)
    second = draw_tissue("follicular hyperplasia", SIZE, seed=1, cut=1)
    assert correlation(band(first, 5, 30), band(second, 5, 30)) > 0.7
    assert correlation(band(first, 0.5, 2), band(second, 0.5, 2)) < 0.2


def test_trichrome_turns_collagen_blue():
    pixels = draw_tissue("lobular carcinoma", SIZE, seed=1, stain=TRICHROME)
    red, _, blue = pixels[pixels.min(axis=2) < 200].mean(axis=0)
    assert blue > red + 30


def test_a_pyramid_opens_in_openslide_with_its_scale_and_origin(tmp_path):
    pixels = draw_tissue("ductal carcinoma", (1100, 1040), seed=1)
    write_pyramid(tmp_path / "slide.tif", pixels, mpp=2.0)
    with openslide.OpenSlide(tmp_path / "slide.tif") as slide:
        assert slide.level_dimensions == ((1100, 1040), (550, 520), (275, 260))
        assert float(slide.properties["openslide.mpp-x"]) == 2.0
        assert "Generated" in slide.properties["tiff.ImageDescription"]
        read = np.array(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    assert np.abs(read.astype(int) - pixels).mean() < 5
