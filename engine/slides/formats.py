"""The one table of formats: how each is known, and what reads it."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from engine.errors import SlideScoutError
from engine.slides.refusals import CONVERT


@dataclass(frozen=True)
class Format:
    """`reader` is the module of this package that has its `count_scenes` and `open_scene`.

    A file is known by any of the `signatures` at byte `offset`, and failing that by its suffix. A
    format without a reader is refused by name. `open_scene` returns a `TiledSource`, and a slide
    of several files is listed in `parts`. A library that is heavy or GPL is an extra.
    """

    title: str
    suffixes: tuple[str, ...]
    reader: str | None = None
    package: str = "slidescout"
    signatures: tuple[bytes, ...] = ()
    offset: int = 0


TIFF = Format(
    "a TIFF",
    (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".svs", ".ndpi", ".scn", ".bif", ".avs"),
    "tiff_files",
    "tifffile",
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
)
DICOM = Format("a DICOM slide", (".dcm", ".dicom"), "dicom_source", "pydicom", (b"DICM",), 128)
HEIC = Format(
    "a HEIC photo",
    (".heic", ".heif", ".hif"),
    "plain",
    "pillow-heif",
    tuple(b"ftyp" + brand for brand in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1")),
    4,
)
PLAIN = Format(
    "an image",
    (".png", ".jpg", ".jpeg", ".jp2", ".j2k", ".webp", ".bmp", ".avif"),
    "plain",
    "pillow",
)
VSI = Format("an Olympus VSI slide", (".vsi",), "vsi", "slideio")
ZARR = Format("an OME-Zarr image", (".zarr",), "ome_zarr", "zarr")
FORMATS = (
    TIFF,
    DICOM,
    HEIC,
    PLAIN,
    VSI,
    ZARR,
    Format("a Zeiss CZI slide", (".czi",), "czi", "imagecodecs", (b"ZISRAWFILE",)),
    Format("a Philips iSyntax slide", (".isyntax",), "isyntax", "pyisyntax"),
    Format("a scanner's slide", (".mrxs", ".vms", ".vmu", ".svslide"), "scanner", "openslide-bin"),
    Format("an Olympus OIR image", (".oir",)),
    Format("a Philips iSyntax 2 slide", (".i2syntax",)),
    Format("a KFBio slide", (".kfb",)),
    Format("a Sqray slide", (".sdpc",)),
    Format("a Motic slide", (".mds", ".mdsx")),
    Format("a UNIC slide", (".tmap",)),
    Format("a BingLi slide", (".ibl",)),
    Format("a Zeiss ZVI image", (".zvi",)),
    Format("a Leica LIF image", (".lif",)),
    Format("a Nikon ND2 image", (".nd2",)),
    Format("an Imaris image", (".ims",)),
    Format("an Aperio fluorescence set", (".afi",)),
    Format("a Hamamatsu fluorescence set", (".ndpis",)),
    Format("a JPEG XL image", (".jxl",)),
    Format("a Deep Zoom image", (".dzi", ".szi")),
)
SLIDE_SUFFIXES = tuple(suffix for one in FORMATS if one.reader for suffix in one.suffixes)

_BY_SUFFIX = {suffix: one for one in FORMATS for suffix in one.suffixes}
_HEAD = 256
_UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".download", ".filepart", ".tmp")
_PACKED_SUFFIXES = (".zip", ".gz", ".bz2", ".xz", ".7z", ".rar", ".tar")


def by_suffix(path: Path) -> Format | None:
    """The format that a file's name claims."""
    return _BY_SUFFIX.get(path.suffix.lower())


def by_signature(file: BinaryIO, claimed: Format | None = None) -> Format | None:
    """The format that a file's start shows. One that is both TIFF and DICOM is as `claimed`."""
    head = file.read(_HEAD)
    file.seek(0)
    shown = [one for one in FORMATS if head.startswith(one.signatures, one.offset)]
    return claimed if claimed in shown else shown[-1] if shown else None


def unsupported(path: Path) -> SlideScoutError | None:
    """The refusal of a file whose name shows that it cannot be read."""
    if (named := by_suffix(path)) and not named.reader:
        return SlideScoutError(f"{path} is {named.title}, which cannot be read. {CONVERT}")
    if Path(path.stem).suffix.lower() in SLIDE_SUFFIXES:
        if path.suffix.lower() in _UNFINISHED_SUFFIXES:
            return SlideScoutError(f"{path} is an unfinished copy. Try again when it is done.")
        if path.suffix.lower() in _PACKED_SUFFIXES:
            return SlideScoutError(f"{path} is a packed slide. Unpack it first.")
    return None
