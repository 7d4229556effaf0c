"""Scanners' and converters' files read in their true colours, at their true places and scale."""

import io
import sys

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
import zarr
from PIL import Image
from pydicom import encaps, uid
from pydicom.pixels.encoders import RLELosslessEncoder

from engine.errors import SlideScoutError
from engine.slides import isyntax
from engine.slides.discovery import find_slides, slide_stem
from engine.slides.identity import content_id
from engine.slides.images import load_image
from engine.slides.opening import count_scenes, open_slide
from tests.support import scanner_files as made
from tests.support import slide_files as files

PIXELS = files.tissue((280, 200), grain=4)
OTHER = files.tissue((280, 200), seed=1, grain=4)
BLURRED = cv2.GaussianBlur(PIXELS, (0, 0), 4)
DEEP = PIXELS.astype(np.uint16) * 16
GREY = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2GRAY)


def assert_shows(path, pixels=PIXELS, mpp=None, scene=0, corner=(0, 0)):
    """At every downsample, so that each level is in its place too."""
    with open_slide(path, scene) as slide:
        for step in (1, 2, 4, 8):
            expected = files.shrink(pixels, step)
            assert files.mean_error(slide.read(*corner, expected.shape[1::-1], step), expected) < 4
        assert slide.mpp == pytest.approx(mpp)
        assert slide.origin == corner
        assert not any("damaged" in warning for warning in slide.warnings)


def refusal(path):
    with pytest.raises(SlideScoutError) as caught, open_slide(path) as slide:
        slide.thumbnail(64)
    assert path.name in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


def j2k(mct, prepare=np.asarray, **options):
    return lambda tile: imagecodecs.jpeg2k_encode(
        prepare(tile), codecformat="j2k", mct=mct, **options
    )


def bare_jpeg(subsampling, stored):
    """With nothing in the stream that tells its colours."""

    def encode(tile):
        samples = made.ycbcr(tile) if stored == "ycbcr" else tile
        stream = imagecodecs.jpeg8_encode(
            samples, 95, colorspace="ycbcr", outcolorspace="ycbcr", subsampling=subsampling
        )
        return stream[:2] + stream[20:]

    return encode


def lossless_jpeg(tile):
    return imagecodecs.jpeg8_encode(tile, lossless=True)


def rle(tile):
    return RLELosslessEncoder.encode(
        tile, rows=64, columns=64, samples_per_pixel=3, number_of_frames=1, bits_allocated=8,
        bits_stored=8, pixel_representation=0, photometric_interpretation="RGB",
        planar_configuration=0,
    )  # fmt: skip


DICOM_CODECS = {
    "JPEG": ("YBR_FULL", uid.JPEGBaseline8Bit, bare_jpeg("444", "ycbcr")),
    "JPEG of RGB": ("RGB", uid.JPEGBaseline8Bit, bare_jpeg("444", "rgb")),
    "JPEG of RGB called YCbCr": ("YBR_FULL_422", uid.JPEGBaseline8Bit, bare_jpeg("444", "rgb")),
    "JPEG of YCbCr called RGB": ("RGB", uid.JPEGBaseline8Bit, bare_jpeg("444", "ycbcr")),
    "subsampled JPEG called RGB": ("RGB", uid.JPEGBaseline8Bit, bare_jpeg("422", "ycbcr")),
    "extended JPEG": ("YBR_FULL_422", uid.JPEGExtended12Bit, bare_jpeg("420", "ycbcr")),
    "J2K of YCbCr called ICT": ("YBR_ICT", uid.JPEG2000, j2k(False, made.ycbcr)),
    "J2K of YCbCr": ("YBR_FULL", uid.JPEG2000Lossless, j2k(False, made.ycbcr)),
    "J2K with ICT": ("YBR_ICT", uid.JPEG2000, j2k(True, reversible=False)),
    "J2K with RCT": ("YBR_RCT", uid.JPEG2000Lossless, j2k(True)),
    "J2K with RCT called RGB": ("RGB", uid.JPEG2000, j2k(True)),
    "J2K of RGB": ("RGB", uid.JPEG2000, j2k(False)),
    "J2K of RGB called ICT": ("YBR_ICT", uid.JPEG2000, j2k(False)),
    "J2K of YCbCr called RGB": ("RGB", uid.JPEG2000, j2k(False, made.ycbcr)),
    "JPEG called partial": ("YBR_PARTIAL_420", uid.JPEGBaseline8Bit, bare_jpeg("420", "ycbcr")),
    "lossless JPEG": ("RGB", uid.JPEGLosslessSV1, lossless_jpeg),
    "lossless YCbCr": ("YBR_FULL", uid.JPEGLosslessSV1, lambda t: lossless_jpeg(made.ycbcr(t))),
    "JPEG-LS": ("RGB", uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "RLE": ("YBR_FULL", uid.RLELossless, lambda tile: rle(made.ycbcr(tile))),
    "raw": ("RGB", uid.ImplicitVRLittleEndian, bytes),
    "raw YCbCr": ("YBR_FULL", uid.ExplicitVRLittleEndian, lambda tile: bytes(made.ycbcr(tile))),
}


@pytest.mark.parametrize("kind", DICOM_CODECS)
def test_dicom_colours(tmp_path, kind):
    label, syntax, encode = DICOM_CODECS[kind]
    pack = encaps.encapsulate if syntax.is_encapsulated else b"".join
    path = made.write_instance(
        tmp_path / "0.dcm", PIXELS, None, encode, syntax, pack=pack, PhotometricInterpretation=label
    )
    assert_shows(path, mpp=0.5)


@pytest.mark.parametrize(
    ("stored", "label", "expected"),
    [(DEEP, "RGB", PIXELS), (255 - GREY, "MONOCHROME1", np.dstack([GREY] * 3))],
)
def test_deep_and_grey_dicom(tmp_path, stored, label, expected):
    path = made.write_instance(
        tmp_path / "0.dcm", stored, None, j2k(False), uid.JPEG2000, PhotometricInterpretation=label
    )
    assert_shows(path, expected, 0.5)


@pytest.mark.parametrize("table", [True, False])
def test_dicom_frames_in_several_fragments(tmp_path, table):
    path = made.write_instance(
        tmp_path / "0.dcm", PIXELS, pack=lambda frames: encaps.encapsulate(frames, 3, table)
    )
    assert_shows(path, mpp=0.5)


@pytest.mark.parametrize("rounding", [1, 1.004])
def test_padded_dicom_levels_lie_where_their_spacing_says(tmp_path, rounding):
    for step in (1, 2, 4, 8, 16):
        level, mpp = (
            made.padded(files.shrink(PIXELS, step), 64),
            step * (rounding if step > 1 else 1),
        )
        path = made.write_instance(tmp_path / f"{step}.dcm", level, mpp=round(mpp, 4))
    assert_shows(path, mpp=1)


def test_dicom_levels_that_all_state_one_spacing_and_a_label(tmp_path):
    path = made.write_instance(tmp_path / "0.dcm", PIXELS)
    made.write_instance(tmp_path / "1.dcm", files.shrink(PIXELS, 4))
    made.write_instance(
        tmp_path / "2.dcm", OTHER, ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"]
    )
    assert count_scenes(path) == 1
    assert_shows(path, mpp=0.5)


def test_dicom_focal_planes_split_over_two_files(tmp_path):
    frames = [
        tile for plane in (BLURRED, PIXELS, BLURRED) for tile in made.tiles_of(plane).values()
    ]
    for start, end in ((0, 27), (27, 60)):
        split = {"TotalPixelMatrixFocalPlanes": 3, "ConcatenationFrameOffsetNumber": start}
        path = made.write_instance(tmp_path / f"{start}.dcm", PIXELS, frames[start:end], **split)
    assert_shows(path, mpp=0.5)
    path.unlink()
    (tmp_path / "0.dcm").unlink()
    assert "missing" in refusal(made.write_instance(path, PIXELS, frames[:7]))


@pytest.mark.parametrize("shift", [0, 24])
def test_sparse_dicom_in_any_order_and_off_the_grid(tmp_path, shift):
    tiles = list(made.tiles_of(PIXELS[:, shift:]).items())[:0:-1]
    places = [
        made.item(
            ColumnPositionInTotalImagePixelMatrix=left + shift + 1,
            RowPositionInTotalImagePixelMatrix=top + 1,
        )
        for (left, top), _ in tiles
    ]
    path = made.write_instance(
        tmp_path / "0.dcm",
        PIXELS,
        [tile for _, tile in tiles],
        DimensionOrganizationType="TILED_SPARSE",
        PerFrameFunctionalGroupsSequence=[
            made.item(PlanePositionSlideSequence=[p]) for p in places
        ],
    )
    expected = PIXELS.copy()
    expected[:, :shift] = expected[:64, : shift + 64] = 255
    assert_shows(path, expected, 0.5)


@pytest.mark.parametrize("mpp", [1, 2])
def test_two_regions_in_one_dicom_series(tmp_path, mpp):
    for number, (pixels, scale) in enumerate([(PIXELS, 1), (OTHER, mpp)]):
        corner = [made.item(XOffsetInSlideCoordinateSystem=5 * number)]
        for step in (1, 4):
            path, level = tmp_path / f"{number}-{step}.dcm", files.shrink(pixels, step)
            made.write_instance(
                path, level, mpp=step * scale, TotalPixelMatrixOriginSequence=corner
            )
    assert count_scenes(path) == 2
    assert_shows(path, PIXELS, 1, scene=1)
    assert_shows(path, OTHER, mpp, scene=2)


def test_a_dicom_file_that_is_no_level_is_not_left_out_in_silence(tmp_path):
    made.write_instance(tmp_path / "0.dcm", PIXELS, ImageType=None)
    with open_slide(made.write_instance(tmp_path / "1.dcm", OTHER[:20])) as slide:
        assert slide.warnings == ["1.dcm is no level of the scan, and is left out."]


@pytest.mark.parametrize(
    ("codec", "scale"), [(0, 1), (1, 1), (2, 16), (4, 1), (4, 16), (5, 4), (5, 32), (5, 257)]
)
def test_czi_mosaics_of_any_codec_and_depth(tmp_path, codec, scale):
    stored = PIXELS if scale == 1 else PIXELS.astype(np.uint16) * scale
    under = np.hstack([stored[:, :140], 0 * stored[:, :20]])
    blocks = [
        (under, (-900, 50), 1, {}),
        (stored[:, 140:], (-760, 50), 1, {}),
        (files.shrink(stored, 2), (-900, 50), 2, {}),
    ]
    assert_shows(made.write_czi(tmp_path / "a.czi", blocks, codec), mpp=2)


@pytest.mark.parametrize("stored", [PIXELS, DEEP])
def test_zeiss_s_library_reads_the_constructed_czi_alike(tmp_path, stored):
    czi = pytest.importorskip("pylibCZIrw.czi")
    blocks = [(0 * stored[:, :160], (-9, 5), 1, {}), (stored, (-9, 5), 1, {})]
    with czi.open_czi(str(made.write_czi(tmp_path / "a.czi", blocks, codec=4))) as file:
        assert np.array_equal(file.read()[..., ::-1], stored)


@pytest.mark.parametrize("step", [2, 3])
def test_a_czi_s_pyramid_is_used_and_its_gaps_are_white(tmp_path, step):
    tinted = np.full((200 // step, 280 // step, 3), 77, np.uint8)
    blocks = [(PIXELS[:, :120], (0, 0), 1, {}), (PIXELS[:, 180:], (180, 0), 1, {})]
    path = made.write_czi(tmp_path / "a.czi", [*blocks, (tinted, (0, 0), step, {})])
    with open_slide(path) as slide:
        assert (slide.read(120, 0, (60, 200), 1) == 255).all()
        assert (slide.read(126, 60, (16, 16), step) == 255).all()
        assert (slide.read(30, 60, (16, 16), step) == 77).all()


@pytest.mark.parametrize("scale", [1, 16])
def test_czi_scenes_and_planes_as_zeiss_s_library_writes_them(tmp_path, scale):
    czi, path = pytest.importorskip("pylibCZIrw.czi"), tmp_path / "a.czi"
    with czi.create_czi(str(path), compression_options="zstd1:PreProcess=HiLoByteUnpack") as file:
        for scene, sharp in enumerate((PIXELS, OTHER)):
            for depth, plane in enumerate((BLURRED, sharp, BLURRED)):
                bgr = plane[..., ::-1] * (np.uint8(1) if scale == 1 else np.uint16(scale))
                file.write(np.ascontiguousarray(bgr), (200 * scene, 0), {"Z": depth}, scene=scene)
        file.write_metadata(scale_x=0.25e-6, scale_y=0.25e-6)
    assert count_scenes(path) == 2
    assert_shows(path, PIXELS, 0.25, scene=1)
    assert_shows(path, OTHER, 0.25, scene=2)


def test_a_garbled_czi_never_gives_a_traceback(tmp_path):
    blocks = [(PIXELS[:32, :32], (32 * at, 0), 1, {"S": at}) for at in (0, 1)]
    path, rng = made.write_czi(tmp_path / "a.czi", blocks, codec=5), np.random.default_rng(0)
    sound, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(150):
        garbled = sound.copy()
        garbled[rng.choice(np.r_[16:110, 544:700, -420:0], 3)] = rng.integers(256, size=3)
        path.write_bytes(garbled.tobytes())
        try:
            with open_slide(path, count_scenes(path)) as slide:
                slide.read(0, 0, (32, 32), 1)
        except SlideScoutError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("axis", "THB")
def test_other_czi_dimensions(tmp_path, axis):
    blocks = [(PIXELS, (0, 0), 1, {axis: at}) for at in (0, 1)]
    assert_shows(made.write_czi(tmp_path / "a.czi", blocks), mpp=2)


@pytest.mark.parametrize("codec", ["jpegxr", "jpegxl", "webp", "png", "jpeg2000", 33005])
def test_any_codec_in_any_vendor_s_tiff(tmp_path, codec):
    svs = files.write_svs(tmp_path / "a.svs", PIXELS, compression=codec)
    assert_shows(svs, mpp=0.499)
    scn = made.write_scn(tmp_path / "a.scn", [([PIXELS], (900, 600), 1)], compression=codec)
    assert_shows(scn, mpp=1)


@pytest.mark.parametrize("encode", [j2k(False, made.ycbcr), j2k(True)])
@pytest.mark.parametrize("tags", [{"compression": 33003}, {"compression": 34712, "photometric": 6}])
def test_ycbcr_jpeg_2000_in_tiff(tmp_path, encode, tags):
    tiles = map(encode, made.tiles_of(PIXELS).values())
    options = {**made.TILED, "shape": PIXELS.shape, "dtype": "u1", "subsampling": (1, 1), **tags}
    tifffile.imwrite(tmp_path / "a.ome.tif", tiles, **options)
    assert_shows(tmp_path / "a.ome.tif")


@pytest.mark.parametrize("stored", ["rgb", "ycbcr"])
@pytest.mark.parametrize("label", [2, 6])
def test_unmarked_jpeg_in_tiff_under_either_label(tmp_path, stored, label):
    tiles = map(bare_jpeg("444", stored), made.tiles_of(PIXELS).values())
    options = {**made.TILED, "shape": PIXELS.shape, "dtype": "u1", "subsampling": (1, 1)}
    tifffile.imwrite(path := tmp_path / "a.tif", tiles, **options, compression="jpeg")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(label)
    assert_shows(path)


@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (1, 64, 64), "compression": "jpeg"},
        {"tile": (2, 64, 64), "compression": "zlib"},
        {"compression": "zlib", "rowsperstrip": 64},
        {},
    ],
)
def test_a_focal_stack_in_one_page(tmp_path, layout):
    stack = np.stack([BLURRED, BLURRED, OTHER, PIXELS, OTHER, BLURRED])
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="rgb", volumetric=True, **layout)
    assert_shows(tmp_path / "a.tif")


def test_a_converted_scan_that_kept_hamamatsu_s_suffix(tmp_path):
    assert_shows(made.write_pages(tmp_path / "a.ndpi", [(PIXELS, {})]))


def test_cielab_tiff(tmp_path):
    lab = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2LAB) - np.array([0, 128, 128], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", lab, photometric="cielab")
    assert_shows(tmp_path / "a.tif")


def test_lossless_jpeg_in_tiff(tmp_path):
    options = {"compression": "jpeg", "compressionargs": {"lossless": True}, **made.TILED}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    assert_shows(tmp_path / "a.tif")


def test_one_leica_region_keeps_its_place_on_the_glass(tmp_path):
    path = made.write_scn(tmp_path / "a.scn", [([PIXELS], (904, 600), 1)])
    assert_shows(path, mpp=1, corner=(904, 600))


def test_a_leica_file_that_openslide_declines(tmp_path):
    region = [BLURRED, PIXELS, BLURRED], (900, 600), 1
    for planes in (region[0], [PIXELS]):
        regions = [(planes, *region[1:])]
        path = made.write_scn(tmp_path / "a.scn", regions, overview=(200, 200, 3000, 2000))
        assert count_scenes(path) == 1
        assert_shows(path, mpp=1)


@pytest.mark.parametrize("codec", ["zlib", "jpeg2000"], ids=["by OpenSlide", "as TIFF"])
def test_padded_philips_tiff(tmp_path, codec):
    assert_shows(made.write_philips(tmp_path / "a.tiff", PIXELS, compression=codec), mpp=0.5)


def test_a_bif_is_read_as_tiff_unless_its_tiles_overlap(tmp_path):
    assert_shows(made.write_bif(tmp_path / "a.bif", PIXELS), mpp=0.5)
    message = refusal(made.write_bif(tmp_path / "b.bif", PIXELS, overlap=12))
    assert "overlapping tiles" in message and "damaged" not in message


def test_a_sparse_ome_tiff_starts_at_its_own_corner_as_in_qupath(tmp_path):
    tiles = (bytes(tile) * all(corner) for corner, tile in made.tiles_of(PIXELS).items())
    tifffile.imwrite(tmp_path / "a.ome.tif", tiles, shape=PIXELS.shape, dtype="u1", **made.TILED)
    expected = PIXELS.copy()
    expected[:64] = expected[:, :64] = 255
    assert_shows(tmp_path / "a.ome.tif", expected)


@pytest.mark.parametrize(
    ("axes", "version", "stored"), [("tczyx", 2, PIXELS), ("cyx", 3, DEEP), ("yxc", 3, PIXELS)]
)
def test_ome_zarr(tmp_path, axes, version, stored):
    stored, expected = stored.copy(), PIXELS.copy()
    stored[:, 256:], expected[:, 256:] = 0, 255
    assert_shows(made.write_zarr(tmp_path / "a.ome.zarr", stored, axes, version), expected, 2)


def test_a_converted_zarr_is_one_entry_with_scenes(tmp_path):
    path = tmp_path / "a.ome.zarr"
    zarr.open_group(path, mode="w", zarr_format=2)
    for number, (name, pixels) in enumerate(
        {"A": PIXELS, "label image": BLURRED, "B": OTHER}.items()
    ):
        made.write_zarr(path / str(number), pixels, version=2, name=name)
    assert (find_slides(tmp_path).files, slide_stem(path), count_scenes(path)) == ([path], "a", 2)
    assert_shows(path, OTHER, 2, scene=2)
    before = content_id(path)
    path = path.rename(tmp_path / "b.zarr")
    assert content_id(path) == before
    (path / "2/0/0.1.1").unlink()
    assert content_id(path) != before


def test_zarr_chunks_are_never_unpickled(tmp_path):
    path = made.write_zarr(tmp_path / "a.zarr", PIXELS, version=2, compressors=None)
    listing = path / "0/.zarray"
    listing.write_text(listing.read_text().replace('ssor": null', 'ssor": {"id": "pickle"}'))
    assert "pickle" in refusal(path)


def test_vsi(tmp_path):
    pytest.importorskip("slideio")
    narrow = OTHER[:, :136]
    stacks = [("Overview", BLURRED[:120], 3.4), ("20x_01", PIXELS, 0.3), ("20x_02", narrow, 0.3)]
    path = made.write_vsi(tmp_path / "a.vsi", stacks)
    assert (find_slides(tmp_path).files, count_scenes(path)) == ([path], 2)
    for scene, pixels in enumerate((PIXELS, narrow), 1):
        with open_slide(path, scene) as slide:
            assert (slide.width, slide.height, slide.mpp) == (*pixels.shape[1::-1], 0.3)
            assert (slide.read(0, 0, (64, 64), 1) == 255).all()
            assert files.mean_error(slide.read(64, 0, (72, 200), 1), pixels[:, 64:136]) < 3
            assert (
                files.mean_error(slide.thumbnail(max(pixels.shape) // 2), files.shrink(pixels, 2))
                < 3
            )
    (tmp_path / "_a_").rename(tmp_path / "_b_")
    assert "Copy _a_ beside it" in refusal(path)
    assert "b.vsi is not beside it" in find_slides(tmp_path).refused[0].error


class StandInForISyntax:
    """No program writes iSyntax, so this has the library's calls, and its padded levels."""

    dimensions, mpp_x = (280, 200), 0.25
    level_dimensions, level_downsamples = ((280, 200), (256, 256)), (1, 2)

    def read_region(self, x, y, width, height, level):
        rgba = cv2.cvtColor(made.padded(files.shrink(PIXELS, 2**level), 256), cv2.COLOR_RGB2RGBA)
        return rgba[y : y + height, x : x + width]

    def read_icc_profile(self):
        return None

    def close(self):
        pass


def test_isyntax(tmp_path, monkeypatch):
    (path := tmp_path / "a.isyntax").write_bytes(b"<DataObject")
    assert "truncated or damaged" in refusal(path)
    path.write_bytes(b'<DataObject ObjectType="DPUfsImport"></DataObject>\r\n\x04' + bytes(99))
    assert "new to pyisyntax" in refusal(path)
    assert all(hasattr(isyntax.ISyntax, name) for name in vars(StandInForISyntax) if name[0] != "_")
    monkeypatch.setattr(isyntax.ISyntax, "open", lambda *_: StandInForISyntax())
    assert_shows(path, mpp=0.25)


@pytest.fixture(scope="module")
def photo():
    """Stored on its side, as a phone that is held upright stores it."""
    image, heic = Image.fromarray(np.rot90(PIXELS[:64, :96])), io.BytesIO()
    image.getexif()[274] = 6
    pillow_heif.register_heif_opener()
    image.save(heic, "HEIF", quality=95, exif=image.getexif().tobytes())
    return heic.getvalue()


def test_a_phone_s_photo(tmp_path, photo):
    (tmp_path / "IMG.HEIC").write_bytes(photo)
    for source in (photo, tmp_path / "IMG.HEIC"):
        assert files.mean_error(load_image(source), PIXELS[:64, :96]) < 3
    (tmp_path / "IMG.HEIC").write_bytes(photo[:-300])
    assert "truncated" in refusal(tmp_path / "IMG.HEIC")


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [("a.vsi", "slideio", "slideio"), ("a.heic", "pillow_heif", "pillow-heif")],
)
def test_a_missing_extra_is_one_line_with_its_command(
    tmp_path, monkeypatch, photo, name, module, package
):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "engine.slides.vsi", raising=False)
    (tmp_path / name).write_bytes(photo)
    assert f"{sys.executable} -m pip install {package}`" in refusal(tmp_path / name)


def retagged(path, **tags):
    with tifffile.TiffFile(files.write_tiff(path, PIXELS, compression="zlib"), mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value)
    return path


SOUND = {
    "compression.czi": lambda path: made.write_czi(path, [(PIXELS, (0, 0), 1, {})], codec=101),
    "2 channels.czi": lambda path: made.write_czi(
        path, [(GREY, (0, 0), 1, {"C": c}) for c in (0, 1)]
    ),
    "MPEG2.dcm": lambda path: made.write_instance(path, PIXELS, syntax=uid.MPEG2MPML),
    "HSV.dcm": lambda path: made.write_instance(path, PIXELS, PhotometricInterpretation="HSV"),
    "no Rows.dcm": lambda path: made.write_instance(path, PIXELS, Rows=None),
    "CT Image.dcm": lambda path: made.write_instance(path, PIXELS, SOPClassUID=uid.CTImageStorage),
    "compression (JBIG).tif": lambda path: retagged(path, Compression=34661),
    "compression.tif": lambda path: retagged(path, Compression=48124),
    "subsampling.tif": lambda path: retagged(path, PhotometricInterpretation=6),
    "only a label, an overview.scn": lambda path: made.write_scn(path, []),
    "no OME-Zarr image.zarr": lambda path: zarr.open_group(path, mode="w"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_is_told_its_feature_and_never_called_damaged(tmp_path, name):
    cause, suffix = name.rsplit(".", 1)
    SOUND[name](path := tmp_path / f"a.{suffix}")
    message = refusal(path).removeprefix(str(path))
    assert cause in message and "damaged" not in message


@pytest.mark.parametrize("name", ["a.czi", "a.scn", "a.bif"])
def test_a_truncated_one_is(tmp_path, name):
    made.write_czi(tmp_path / "a.czi", [(PIXELS, (0, 0), 1, {})])
    made.write_scn(tmp_path / "a.scn", [([PIXELS], (0, 0), 1)])
    made.write_bif(tmp_path / "a.bif", PIXELS)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 3 // 4])
    assert "truncated" in refusal(tmp_path / name)


def test_a_bad_dicom_frame_costs_only_itself(tmp_path):
    path = made.write_instance(
        tmp_path / "0.dcm", PIXELS, pack=lambda frames: encaps.encapsulate([bytes(90), *frames[1:]])
    )
    with open_slide(path) as slide:
        assert (slide.read(0, 0, (64, 64), 1) == 255).all()
        assert files.mean_error(slide.read(64, 0, (64, 64), 1), PIXELS[:64, 64:128]) < 3
        assert slide.warnings == ["The tile at x=0, y=0 is damaged and was read as blank."]
