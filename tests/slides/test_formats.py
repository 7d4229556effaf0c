"""Each kind of file gives the same pixels as a slide and as a query, and its true scale."""

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from PIL import ExifTags, Image

from engine.slides.images import load_image
from engine.slides.opening import open_slide
from tests.support import slide_files as files

PIXELS = files.tissue((600, 410), grain=4)
GREY = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2GRAY)
PLANES = PIXELS.transpose(2, 0, 1)
HOLED = np.dstack([PIXELS, np.where(files.disc((600, 410), (300, 200), 90), 0, 255)]).astype("u1")
ON_WHITE = np.where(HOLED[..., 3:] > 0, PIXELS, np.uint8(255))
PALETTED = Image.fromarray(PIXELS).quantize(256)
PALETTE = np.resize(np.uint16(PALETTED.getpalette()), (256, 3)).T * 257


def read_both_ways(path):
    with open_slide(path) as slide:
        pixels = slide.read(0, 0, (slide.width, slide.height), 1)
    assert np.array_equal(load_image(path), pixels)
    assert np.array_equal(load_image(path.read_bytes()), pixels)
    return pixels


def as_rgb(pixels):
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels


TIFFS = {
    "one strip": (PIXELS, {}, PIXELS),
    "LZW strips": (PIXELS, {"compression": "lzw", "rowsperstrip": 7, "predictor": True}, PIXELS),
    "JPEG strips": (PIXELS, {"compression": "jpeg", "rowsperstrip": 32}, PIXELS),
    "WebP tiles": (PIXELS, {"compression": "webp", "tile": (256, 256)}, PIXELS),
    "JPEG 2000": (PIXELS, {"compression": "jpeg2000", "tile": (256, 256)}, PIXELS),
    "BigTIFF": (PIXELS, {"bigtiff": True, "tile": (128, 64), "compression": "zstd"}, PIXELS),
    "planar": (PLANES, {"photometric": "rgb", "planarconfig": "separate"}, PIXELS),
    "planar tiles": (PLANES, {"photometric": "rgb", "planarconfig": 2, "tile": (64, 64)}, PIXELS),
    "OME channels": (PLANES, {"photometric": 1, "ome": True, "metadata": {"axes": "CYX"}}, PIXELS),
    "16 bits": (PIXELS.astype("u2") * 257, {"byteorder": ">"}, PIXELS),
    "12 bits in 16": (PIXELS.astype("u2") * 16, {"tile": (256, 256)}, PIXELS),
    "floats": (PIXELS / np.float32(255), {"photometric": "rgb"}, PIXELS),
    "grey": (GREY, {}, GREY),
    "inverted grey": (255 - GREY, {"photometric": "miniswhite"}, GREY),
    "one bit": (GREY > 150, {"photometric": "minisblack"}, np.uint8(GREY > 150) * 255),
    "palette": (np.asarray(PALETTED), {"colormap": PALETTE}, PIXELS),
    "CMYK": (np.dstack([255 - PIXELS, 0 * GREY]), {"photometric": "separated"}, PIXELS),
    "alpha": (HOLED, {"photometric": "rgb", "extrasamples": ["unassalpha"]}, ON_WHITE),
    "turned": (np.rot90(PIXELS), {"extratags": [(274, "H", 1, 6)]}, PIXELS),
    "focal planes": (np.stack([0 * PIXELS, PIXELS, 0 * PIXELS]), {"photometric": "rgb"}, PIXELS),
    "ICC": (
        PIXELS[..., ::-1],
        {"tile": (256, 256), "iccprofile": files.red_blue_swapping_profile()},
        PIXELS,
    ),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_tiff_layouts_and_colour_models(tmp_path, kind):
    stored, options, expected = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert files.mean_error(read_both_ways(tmp_path / "a.tif"), as_rgb(expected)) < 2


def turned_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


PLAIN = {
    "rgb.png": (Image.fromarray(PIXELS), {}, PIXELS),
    "grey.png": (Image.fromarray(GREY), {}, GREY),
    "12 bits.png": (Image.fromarray(GREY.astype("u2") * 16), {}, GREY),
    "palette.png": (PALETTED, {}, PIXELS),
    "alpha.png": (Image.fromarray(HOLED), {}, ON_WHITE),
    "cmyk.jpg": (Image.fromarray(PIXELS).convert("CMYK"), {"quality": 95}, PIXELS),
    "turned.jpg": (
        Image.fromarray(np.rot90(PIXELS)),
        {"exif": turned_exif(), "quality": 95},
        PIXELS,
    ),
    "icc.png": (
        Image.fromarray(PIXELS[..., ::-1]),
        {"icc_profile": files.red_blue_swapping_profile()},
        PIXELS,
    ),
    "garbled icc.png": (Image.fromarray(PIXELS), {"icc_profile": b"nonsense"}, PIXELS),
    "really a png.jpg": (Image.fromarray(PIXELS), {"format": "PNG"}, PIXELS),
}


@pytest.mark.parametrize("name", PLAIN)
def test_plain_images(tmp_path, name):
    image, options, expected = PLAIN[name]
    image.save(tmp_path / name, **options)
    pixels = read_both_ways(tmp_path / name)
    assert files.mean_error(pixels, as_rgb(expected)) < 2
    with Image.open(tmp_path / name) as reopened:
        assert np.array_equal(load_image(reopened), pixels)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (PIXELS, PIXELS),
        (GREY, GREY),
        (HOLED, ON_WHITE),
        (PIXELS / 255, PIXELS),
        (PIXELS * 1.0, PIXELS),
    ],
)
def test_arrays(array, expected):
    assert np.array_equal(load_image(array), as_rgb(expected))


def test_openslide_applies_the_profile_too(tmp_path):
    profile = files.red_blue_swapping_profile()
    path = files.write_svs(
        tmp_path / "a.svs", PIXELS[..., ::-1], iccprofile=profile, compression=33005
    )
    assert files.mean_error(load_image(path), PIXELS) < 1


def test_ome_tiff_keeps_its_pyramid_and_scale(tmp_path):
    metadata = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(PIXELS, tile=(128, 128), subifds=1, metadata=metadata)
        tiff.write(np.full((102, 150, 3), 77, np.uint8), tile=(128, 128), subfiletype=1)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.mpp == pytest.approx(0.25)
        assert (slide.read(40, 40, (50, 50), 4) == 77).all()


@pytest.mark.parametrize(
    ("options", "mpp", "flagged"),
    [
        ({}, None, False),
        ({"resolution": ((2_000_000, 100),) * 2, "resolutionunit": "centimeter"}, 0.5, False),
        ({"resolution": (50_800, 50_800), "resolutionunit": "inch"}, 0.5, False),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "um"}}, 0.25, False),
        ({"resolution": (10, 10), "resolutionunit": "centimeter"}, None, True),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None, True),
        ({"resolution": (200_000, 200_000), "resolutionunit": "centimeter"}, None, True),
    ],
)
def test_scale_from_tags(tmp_path, options, mpp, flagged):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.mpp == pytest.approx(mpp)
        assert any("ignored" in warning for warning in slide.warnings) == flagged


@pytest.mark.parametrize("compression", ["jpeg", None, 33005])
@pytest.mark.parametrize(("fields", "mpp"), [("|AppMag = 20|MPP = 0.234", 0.234), ("", None)])
def test_aperio_scale_is_the_stated_one(tmp_path, fields, mpp, compression):
    path = files.write_svs(tmp_path / "a.svs", PIXELS, fields, compression=compression)
    with open_slide(path) as slide:
        assert slide.mpp == mpp


def test_unscanned_tiles_are_white_and_set_the_origin(tmp_path):
    tile = files.tissue((256, 256))
    path = files.write_repeating(tmp_path / "a.tif", 1024, tile, lambda x, y: x > 1 and y > 0)
    with open_slide(path) as slide:
        assert slide.origin == (512, 256)
        assert (slide.read(0, 0, (512, 1024), 1) == 255).all()
        assert files.mean_error(slide.read(512, 256, (256, 256), 1), tile) < 4
        assert slide.warnings == []


def test_a_scanner_s_bounds_give_the_origin_and_do_not_move_reads(tmp_path, monkeypatch):
    stated = {"openslide.vendor": "leica", "openslide.bounds-x": "120", "openslide.bounds-y": "70"}
    monkeypatch.setattr(openslide.OpenSlide, "properties", stated)
    with files.through_openslide(files.write_tiff(tmp_path / "a.tif", PIXELS)) as slide:
        assert slide.origin == (120, 70)
        assert np.array_equal(slide.read(120, 70, (90, 80), 1), PIXELS[70:150, 120:210])


@pytest.mark.parametrize("label", ["YBR_FULL_422", "RGB"])
def test_dicom_colours_are_right_however_they_are_labelled(tmp_path, label):
    path = files.write_dicom(tmp_path / "0.dcm", PIXELS, "1.2.3", label=label)
    with open_slide(path) as slide:
        assert slide.mpp == pytest.approx(0.5)
        assert files.mean_error(slide.read(0, 0, (600, 410), 1), PIXELS) < 3


@pytest.mark.parametrize("opener", [open_slide, files.through_openslide])
def test_any_characters_in_the_path(tmp_path, opener):
    with opener(files.write_tiff(tmp_path / "côlon 结肠, 'n°1' [a].tif", PIXELS)) as slide:
        assert np.array_equal(slide.thumbnail(600), PIXELS)


@pytest.mark.parametrize("options", [{"subfiletype": 1}, {"metadata": None}])
def test_reduced_pages_are_used_however_they_are_marked(tmp_path, options):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(PIXELS, tile=(128, 128), metadata=options.get("metadata", {}))
        tiff.write(np.full((102, 150, 3), 77, np.uint8), tile=(128, 128), **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert (slide.read(40, 40, (50, 50), 4) == 77).all()
