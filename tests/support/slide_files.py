"""Small generated pictures of tissue, and slide files to hold them."""

import io

import cv2
import numpy as np
import pydicom
import tifffile
from PIL import ImageCms

from engine.slides.scanner import ScannerSource
from engine.slides.slide import Slide

GLASS = (243, 242, 244)
STAINS = {
    "H&E": ((228, 150, 195), (95, 50, 135)),
    "PAS": ((185, 95, 190), (70, 35, 120)),
    "Giemsa": ((55, 75, 185), (15, 20, 95)),
    "trichrome": ((70, 165, 150), (90, 40, 70)),
    "IHC": ((222, 224, 234), (170, 175, 205)),
}


def texture(size, seed=0, grain=2.0):
    """Smooth noise of unit spread, for a (width, height)."""
    noise = np.random.default_rng(seed).standard_normal(size[::-1], np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), grain)
    return noise / noise.std()


def tissue(size, seed=0, stain="H&E", grain=2.0):
    """A field of cytoplasm with darker nuclei and paler gaps."""
    cytoplasm, nuclei = np.float32(STAINS[stain])
    density = texture(size, seed, grain)[..., None]
    pixels = cytoplasm + (nuclei - cytoplasm) * (density * 0.6).clip(0, 1)
    pixels += (np.float32(GLASS) - cytoplasm) * (-density * 0.5 - 0.4).clip(0, 1)
    return pixels.round().astype(np.uint8)


def glass(size, seed=0, noise=1.0):
    grain = np.random.default_rng(seed).standard_normal((*size[::-1], 3), np.float32)
    return (GLASS + noise * grain).clip(0, 255).round().astype(np.uint8)


def disc(size, centre, radius):
    return cv2.circle(np.zeros(size[::-1], np.uint8), centre, radius, 1, cv2.FILLED) > 0


def through_jpeg(pixels, quality=75):
    encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def shrink(pixels, factor, squeeze=False):
    """A pyramid level, made by squeezing the whole image in or by dropping the remainder."""
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    kept = pixels if squeeze else pixels[: height * factor, : width * factor]
    return cv2.resize(kept, (width, height), interpolation=cv2.INTER_AREA)


def write_tiff(path, pixels, factors=(), squeeze=False, mpp=None, **options):
    """A tiled TIFF with a reduced page for each of `factors`."""
    options = {"tile": (256, 256), "photometric": "rgb", "metadata": None, **options}
    if mpp:
        options |= {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, **options)
        for factor in factors:
            tiff.write(shrink(pixels, factor, squeeze), subfiletype=1, **options)
    return path


def write_svs(path, pixels, fields="|AppMag = 20|MPP = 0.499", factors=(), **options):
    """An Aperio file: level 0, a thumbnail in strips, then the other levels."""
    description = f"Aperio Image Library v12\r\n{pixels.shape[1]}x{pixels.shape[0]}{fields}"
    common = {"photometric": "rgb", "metadata": None, "description": description}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, tile=(240, 240), **common, **options)
        tiff.write(shrink(pixels, 16), **common)
        for factor in factors:
            tiff.write(shrink(pixels, factor), tile=(240, 240), **common, **options)
    return path


def write_repeating(path, side, tile, filled):
    """A one-level JPEG TIFF that holds `tile` where `filled(column, row)`, elsewhere unscanned."""
    encoded = cv2.imencode(".jpg", tile[..., ::-1])[1].tobytes()
    across = -(-side // len(tile))
    tiles = (encoded if filled(x, y) else b"" for y in range(across) for x in range(across))
    tifffile.imwrite(
        path,
        tiles,
        shape=(side, side, 3),
        dtype=np.uint8,
        tile=tile.shape[:2],
        compression="jpeg",
        photometric="rgb",
        metadata=None,
    )
    return path


def write_dicom(path, pixels, series, full_size=None, label="YBR_FULL_422", mpp=0.5):
    """One level of a DICOM slide, in JFIF frames of 128 px, which `label` describes."""
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, ((0, -height % 128), (0, -width % 128), (0, 0)), mode="edge")
    frames = [
        cv2.imencode(".jpg", padded[y : y + 128, x : x + 128, ::-1])[1].tobytes()
        for y in range(0, height, 128)
        for x in range(0, width, 128)
    ]
    measures, groups, level = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = [f"{mpp / 1000 * (full_size or width) / width:.8f}"] * 2
    groups.PixelMeasuresSequence = [measures]
    level.update(
        {
            "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": f"{series}.{width}",
            "SeriesInstanceUID": series,
            "ImageType": ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED" if full_size else "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "SharedFunctionalGroupsSequence": [groups],
            "PhotometricInterpretation": label,
            "TotalPixelMatrixColumns": width,
            "TotalPixelMatrixRows": height,
            "NumberOfFrames": len(frames),
            "PixelData": pydicom.encaps.encapsulate(frames),
        }
        | {"Rows": 128, "Columns": 128, "SamplesPerPixel": 3, "PlanarConfiguration": 0}
        | {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
    )
    level.file_meta = pydicom.dataset.FileMetaDataset()
    level.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    path.parent.mkdir(parents=True, exist_ok=True)
    level.save_as(path, enforce_file_format=True)
    return path


def damage_tile(path, index, page=0):
    """Zero 64 bytes of a tile."""
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[page].dataoffsets[index]
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(bytes(64))


def red_blue_swapping_profile():
    """An ICC profile by which the first channel is blue and the third red."""
    profile = io.BytesIO(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    table = profile.getvalue()
    for old, new in ((b"rXYZ", b"bXYZ"), (b"bXYZ", b"rXYZ")):
        profile.seek(table.index(old))
        profile.write(new)
    return profile.getvalue()


def through_openslide(path):
    """A slide read as scanners' own formats are, which cannot be generated."""
    return Slide(path, ScannerSource(path, str(path)))


def mean_error(first, second):
    assert first.shape == second.shape
    return float(cv2.absdiff(first, second).mean())
