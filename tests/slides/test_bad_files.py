"""Bad files get one line with the true cause; a bad tile costs only itself."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from engine.errors import SlideScoutError
from engine.slides.images import load_image
from engine.slides.opening import open_slide
from tests.support import slide_files as files

PIXELS = files.tissue((720, 720))


def refusal(path):
    with pytest.raises(SlideScoutError) as caught:
        open_slide(path)
    message = str(caught.value)
    assert path.name in message and "\n" not in message
    return message


def write_plain(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


WRITERS = {
    "tiles.tif": lambda path, pixels: files.write_tiff(path, pixels, (4,), compression="jpeg"),
    "strip.tif": lambda path, pixels: files.write_tiff(path, pixels, tile=None),
    "aperio.svs": lambda path, pixels: files.write_svs(path, pixels, compression="jpeg"),
    "level.dcm": lambda path, pixels: files.write_dicom(path, pixels, "1.2.3"),
    "plain.png": write_plain,
    "plain.jpg": write_plain,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.0005, 0.5, 0.95])
def test_a_truncated_file_is_called_that(tmp_path, name, kept):
    path = WRITERS[name](tmp_path / name, PIXELS)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("name", WRITERS)
def test_garbled_headers_never_give_a_traceback(tmp_path, name):
    path = WRITERS[name](tmp_path / name, PIXELS[:300, :300])
    intact, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(3)
    for _ in range(60):
        garbled = intact.copy()
        garbled[rng.integers(4, 500, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(garbled.tobytes())
        try:
            with open_slide(path) as slide:
                assert slide.read(0, 0, (40, 40), 4).shape == (40, 40, 3)
        except SlideScoutError as error:
            assert name in str(error) and "\n" not in str(error)


OPENERS = [open_slide, files.through_openslide]


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_a_corrupt_tile_costs_that_tile(tmp_path, compression, opener):
    path = files.write_tiff(tmp_path / "a.tif", PIXELS, tile=(240, 240), compression=compression)
    expected = load_image(path)
    expected[240:480, 240:480] = 255
    files.damage_tile(path, 4)
    with opener(path) as slide:
        for _ in range(2):
            assert np.array_equal(slide.read(0, 0, (720, 720), 1), expected)
        assert np.array_equal(slide.read(0, 500, (99, 99), 1), expected[500:599, :99])
        slide.thumbnail(200)
        assert slide.warnings == ["The tile at x=240, y=240 is damaged and was read as blank."]


@pytest.mark.parametrize("compression", [None, "lzw", "packbits"])
def test_a_tile_cut_short_is_damage_and_a_black_one_is_not(tmp_path, compression):
    pixels = PIXELS.copy()
    pixels[:240, :240] = 0
    path = files.write_tiff(tmp_path / "a.tif", pixels, tile=(240, 240), compression=compression)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        lengths = list(tiff.pages[0].databytecounts)
        lengths[4] //= 2
        tiff.pages[0].tags["TileByteCounts"].overwrite(lengths)
    pixels[240:480, 240:480] = 255
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(0, 0, (720, 720), 1), pixels)
        assert slide.warnings == ["The tile at x=240, y=240 is damaged and was read as blank."]


@pytest.mark.parametrize("opener", OPENERS)
def test_a_corrupt_reduced_level_costs_nothing(tmp_path, opener):
    path = files.write_tiff(tmp_path / "a.tif", PIXELS, (4,), compression="zlib")
    files.damage_tile(path, 0, page=1)
    with opener(path) as slide:
        assert np.array_equal(slide.thumbnail(180), files.shrink(PIXELS, 4))
        assert slide.warnings == ["A reduced level is damaged; a finer one is read in its place."]


@pytest.mark.parametrize("opener", OPENERS)
def test_a_copy_that_reserved_its_space_but_is_half_written(tmp_path, opener):
    path = files.write_tiff(tmp_path / "a.tif", PIXELS, compression="jpeg")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with opener(path) as slide, pytest.raises(SlideScoutError, match="still being copied"):
        slide.thumbnail(100)


def test_one_truncated_level_fails_its_dicom_series(tmp_path):
    first = files.write_dicom(tmp_path / "0.dcm", PIXELS, "1.2.3")
    second = files.write_dicom(tmp_path / "1.dcm", files.shrink(PIXELS, 2), "1.2.3", full_size=720)
    second.write_bytes(second.read_bytes()[:-500])
    assert "1.dcm ends before" in refusal(first)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.png", b"not a picture at all", "not a slide or an image"),
        ("a.kfb", b"II*\0", "KFBio"),
        ("a.i2syntax", b"<DataObject", "iSyntax 2"),
        ("alone.mrxs", b"\xff\xd8\xff", "data folder"),
    ],
)
def test_other_files_are_refused_for_what_they_are(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


def test_missing_files_and_folders(tmp_path):
    assert "does not exist" in refusal(tmp_path / "gone.svs")
    assert "is a folder" in refusal(tmp_path)


def test_multichannel_fluorescence_is_refused(tmp_path):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, np.zeros((7, 64, 64), np.uint16), metadata={"axes": "CYX"})
    assert "7 channels" in refusal(path)


@pytest.mark.parametrize(
    ("side", "options", "cause"),
    [
        (2_000_000, {}, "over the limit"),
        (100_000, {}, "lacks part of its 100,000 × 100,000 pixels"),
        (100_000, {"tile": None}, "lacks part"),
        (100_000, {"tile": None, "compression": "zlib"}, "too many to read at once"),
    ],
)
def test_a_small_tiff_that_claims_a_huge_image(tmp_path, side, options, cause):
    path = files.write_tiff(tmp_path / "a.tif", PIXELS[:64, :64], **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            if name in tiff.pages[0].tags:
                tiff.pages[0].tags[name].overwrite(side, dtype="I")
    assert cause in refusal(path)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_small_png_that_claims_a_huge_image(side):
    png = io.BytesIO()
    Image.new("RGB", (8, 8)).save(png, "PNG")
    data = png.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(SlideScoutError, match=r"upload\.png has over 100 million pixels"):
        load_image(data, "upload.png")


def test_a_whole_slide_is_too_large_for_a_query(tmp_path):
    path = files.write_repeating(
        tmp_path / "a.tif", 12_000, PIXELS[:512, :512], lambda x, y: x == y
    )
    with pytest.raises(SlideScoutError, match="Crop or shrink"):
        load_image(path)


@pytest.mark.parametrize("source", [np.zeros(5), np.zeros((3, 9, 9)), np.zeros((0, 9, 3)), None])
def test_things_that_are_not_images(source):
    with pytest.raises(SlideScoutError, match="The image"):
        load_image(source)
