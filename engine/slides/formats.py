"""Which file names are slides, and which belong to formats that cannot be read."""

from pathlib import Path

from engine.errors import SlideScoutError
from engine.slides.refusals import CONVERT

DICOM_SUFFIXES = (".dcm", ".dicom")
SLIDE_SUFFIXES = (
    *DICOM_SUFFIXES,
    *(".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".avs"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff"),
    *(".png", ".jpg", ".jpeg", ".jp2", ".j2k", ".webp", ".bmp"),
)
_UNSUPPORTED = {
    ".vsi": "an Olympus VSI slide",
    ".oir": "an Olympus OIR image",
    ".isyntax": "a Philips iSyntax slide",
    ".i2syntax": "a Philips iSyntax slide",
    ".kfb": "a KFBio slide",
    ".sdpc": "a Sqray slide",
    ".mds": "a Motic slide",
    ".mdsx": "a Motic slide",
    ".tmap": "a UNIC slide",
    ".ibl": "a BingLi slide",
    ".zvi": "a Zeiss ZVI image",
    ".lif": "a Leica LIF image",
    ".nd2": "a Nikon ND2 image",
    ".ims": "an Imaris image",
    ".afi": "an Aperio fluorescence set",
    ".ndpis": "a Hamamatsu fluorescence set",
    ".zarr": "a Zarr image",
    ".dzi": "a Deep Zoom image",
    ".szi": "a Deep Zoom image",
}
_PHONE_SUFFIXES = (".heic", ".heif")


def unsupported(path: Path) -> SlideScoutError | None:
    """The refusal of a file whose name shows a format that cannot be read."""
    suffix = path.suffix.lower()
    if suffix in _PHONE_SUFFIXES:
        return SlideScoutError(f"{path} is a HEIC photo, which cannot be read. Save it as JPEG.")
    if suffix in _UNSUPPORTED:
        return SlideScoutError(f"{path} is {_UNSUPPORTED[suffix]}, which cannot be read. {CONVERT}")
    return None
