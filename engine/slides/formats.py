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
_UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".download", ".filepart", ".tmp")
_PACKED_SUFFIXES = (".zip", ".gz", ".bz2", ".xz", ".7z", ".rar", ".tar")
_UNRECOGNISED = {
    ".mrxs": "is a MIRAX slide whose data folder is missing or incomplete. "
    "Copy the folder of the same name beside it.",
    ".czi": f"is truncated, or is not a Zeiss slide. {CONVERT}",
    **dict.fromkeys(
        DICOM_SUFFIXES,
        "is truncated, or is DICOM but not a whole-slide image. Copy it again, or save it as PNG.",
    ),
}


def unsupported(path: Path) -> SlideScoutError | None:
    """The refusal of a file whose name shows a format that cannot be read."""
    suffix = path.suffix.lower()
    if suffix in _PHONE_SUFFIXES:
        return SlideScoutError(f"{path} is a HEIC photo, which cannot be read. Save it as JPEG.")
    if suffix in _UNSUPPORTED:
        return SlideScoutError(f"{path} is {_UNSUPPORTED[suffix]}, which cannot be read. {CONVERT}")
    if Path(path.stem).suffix.lower() in SLIDE_SUFFIXES:
        if suffix in _UNFINISHED_SUFFIXES:
            return SlideScoutError(f"{path} is an unfinished copy. Try again when it is done.")
        if suffix in _PACKED_SUFFIXES:
            return SlideScoutError(f"{path} is a packed slide. Unpack it first.")
    return None


def unrecognised(path: Path) -> SlideScoutError | None:
    """The refusal of a file that, by its name, only OpenSlide could read, when it cannot."""
    cause = _UNRECOGNISED.get(path.suffix.lower())
    return SlideScoutError(f"{path} {cause}") if cause else None
