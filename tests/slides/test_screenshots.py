"""What is used of a query, and what is not."""

import cv2
import numpy as np
import pytest

from engine.slides.screenshots import tissue_pixels, usable_pixels
from tests.support import slide_files as files

SIZE = (900, 640)


def tissue_in(pixels):
    return tissue_pixels(pixels, usable_pixels(pixels))


def in_viewer(view, frame, text):
    """The view under a toolbar, beside a panel and over a status bar, and where it is."""
    pixels = cv2.copyMakeBorder(view, 70, 26, 220, 4, cv2.BORDER_CONSTANT, value=frame)
    cv2.putText(pixels, "File  Edit  View  Tools  Help", (8, 22), 0, 0.55, text)
    cv2.putText(pixels, "20x   1024, 768", (300, len(pixels) - 8), 0, 0.45, text)
    for step in range(8):
        cv2.rectangle(pixels, (10 + 40 * step, 36), (34 + 40 * step, 60), (40, 120, 200), 2)
        cv2.putText(pixels, f"slide_{step}.svs", (12, 110 + 28 * step), 0, 0.5, text)
    pixels[400:500, 30:180] = files.tissue((150, 100), seed=9)
    inside = np.zeros(pixels.shape[:2], bool)
    inside[70:-26, 220:-4] = True
    return pixels, inside


@pytest.mark.parametrize("stain", files.STAINS)
@pytest.mark.parametrize("side", [128, 700])
def test_altered_tissue_is_kept_whole(stain, side):
    rng = np.random.default_rng(side)
    for seed in range(4):
        pixels = files.tissue((side, side), seed, stain, grain=rng.uniform(1.5, 6))
        pixels = (pixels * rng.uniform(0.85, 1.1, 3)).clip(0, 255).astype(np.uint8)
        pixels = files.through_jpeg(cv2.GaussianBlur(pixels, (0, 0), 1.2), 55)
        assert usable_pixels(pixels).all()
        # With no glass in view, a weak counterstain between nuclei can pass for glass.
        assert tissue_in(pixels).mean() > (0.7 if stain == "IHC" else 0.95)


def test_glass_is_usable_but_is_not_tissue():
    piece = files.disc(SIZE, (450, 320), 200)
    pixels = np.where(piece[..., None], files.tissue(SIZE), files.glass(SIZE, noise=0))
    assert usable_pixels(pixels).all()
    assert (tissue_in(pixels) == piece).mean() > 0.97


@pytest.mark.parametrize("size", [SIZE, (3616, 2064)])
@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize(("frame", "text"), [(40, 220), (110, 250), (236, 20), (255, 0)])
def test_viewer_frames(frame, text, jpeg, size):
    view = cv2.resize(files.tissue(SIZE), size)
    pixels, inside = in_viewer(view, (frame,) * 3, (text,) * 3)
    usable = usable_pixels(files.through_jpeg(pixels, 85) if jpeg else pixels)
    assert usable[inside].mean() > 0.98
    assert usable[~inside].mean() < 0.02


@pytest.mark.parametrize(
    "colour", [(0, 0, 0), (255, 0, 0), (255, 255, 0), (0, 220, 0), (0, 0, 255)]
)
def test_arrows_rings_and_scale_bars(colour):
    drawn = np.zeros(SIZE[::-1], np.uint8)
    cv2.arrowedLine(drawn, (100, 100), (300, 260), 1, 6)
    cv2.circle(drawn, (600, 300), 120, 1, 5)
    cv2.rectangle(drawn, (40, 590), (200, 597), 1, cv2.FILLED)
    pixels = np.where(drawn[..., None], np.uint8(colour), files.tissue(SIZE))
    usable = usable_pixels(files.through_jpeg(pixels, 90))
    assert usable[drawn > 0].mean() < 0.05
    assert usable[drawn == 0].mean() > 0.97


@pytest.mark.parametrize("shade", [255, 70])
def test_a_labelled_scale_box(shade):
    pixels = files.tissue(SIZE)
    pixels[570:610, 30:230] = shade
    cv2.putText(pixels, "200 um", (90, 596), 0, 0.6, (255 - shade,) * 3)
    usable = usable_pixels(pixels)
    assert not usable[570:610, 30:230].any() and usable.mean() > 0.97


def through_eyepiece(view):
    y, x = np.indices(view.shape[:2])
    radius = np.hypot(x - 470, y - 310) / 300
    light = (1 - 0.4 * radius**2) * ((1 - radius) * 25).clip(0, 1)
    noise = np.random.default_rng(0).normal(12, 4, view.shape)
    photo = view * light[..., None] * [0.95, 0.88, 0.72] + noise
    return files.through_jpeg(photo.clip(0, 255).astype(np.uint8), 85), radius


@pytest.mark.parametrize("stain", files.STAINS)
def test_a_phone_photo_through_an_eyepiece(stain):
    view = files.tissue(SIZE, stain=stain, grain=3)
    view[:, 560:] = files.GLASS
    photo, radius = through_eyepiece(view)
    usable = usable_pixels(photo)
    found = tissue_pixels(photo, usable)
    assert usable[radius < 0.9].mean() > 0.99 and not usable[radius > 1].any()
    assert found[:, :550][radius[:, :550] < 0.9].mean() > 0.95
    assert found[:, 580:].mean() < 0.02


def test_black_corners_of_a_turned_crop():
    turn = cv2.getRotationMatrix2D((450, 320), 25, 1)
    inside = cv2.warpAffine(np.ones(SIZE[::-1], np.uint8), turn, SIZE) > 0
    usable = usable_pixels(cv2.warpAffine(files.tissue(SIZE), turn, SIZE))
    assert not usable[~inside].any() and usable[inside].mean() > 0.96


BLANKS = {
    "white": np.full((300, 400, 3), 255, np.uint8),
    "black": np.zeros((300, 400, 3), np.uint8),
    "grey": np.full((300, 400, 3), 120, np.uint8),
    "pink": np.full((300, 400, 3), (230, 150, 200), np.uint8),
    "one pixel": np.zeros((1, 1, 3), np.uint8),
    "noisy glass": files.glass(SIZE, noise=3),
    "very noisy glass": files.glass((300, 300), noise=15),
    "compressed noisy glass": files.through_jpeg(files.glass((500, 400), noise=6), 70),
    "empty eyepiece": through_eyepiece(files.glass(SIZE))[0],
    "empty viewer": in_viewer(files.glass(SIZE), (40,) * 3, (220,) * 3)[0],
}


@pytest.mark.parametrize("name", BLANKS)
def test_blank_images_have_no_tissue(name):
    assert not tissue_in(BLANKS[name]).any()
