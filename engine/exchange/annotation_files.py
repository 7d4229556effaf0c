"""Where a slide's annotations are: in a file of their own, or in a zip with a file a slide."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO

from engine.errors import SlideScoutError
from engine.naming import short_digest

MAX_ANNOTATION_MB = 128

# What some system bars from a name, the escape itself, a hiding dot, and Windows' device names.
_UNSAFE = re.compile(
    r'(?i)[\x00-\x1f<>:"/\\|?*%~]|^[. ]|^(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)).'
)
_LONGEST_STEM = 200
# RuntimeError is for a password or an unknown compression.
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def outline_file_name(slide_id: str) -> str:
    """The name of a slide's GeoJSON file. It is valid everywhere, and no other slide has it."""
    stem = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", slide_id).encode()
    if len(stem) > _LONGEST_STEM:
        stem = stem[:_LONGEST_STEM] + b"~" + short_digest(stem).encode()
    return f"{stem.decode(errors='ignore')}.geojson"


def annotation_bytes(path: Path, slide_id: str | None) -> bytes:
    """The content of an annotation file, or of the slide's own file in a zip."""
    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(b"PK"):
                return _from_zip(path, file, slide_id)
            if file.peek(2).startswith(b"\x1f\x8b"):  # QuPath offers to pack its export.
                return _within_limit(path, gzip.GzipFile(fileobj=file))
            return _within_limit(path, file)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise SlideScoutError(f"{path}: is damaged. Export the annotations again.") from error
    except OSError as error:
        raise SlideScoutError(f"{path}: {error.strerror}. Check the path.") from error


def _from_zip(path: Path, file: IO[bytes], slide_id: str | None) -> bytes:
    if slide_id is None:
        raise SlideScoutError(f"{path}: is a zip. Unzip it, and use the file of one slide.")
    try:
        with zipfile.ZipFile(file) as bundle:
            names, name = bundle.namelist(), outline_file_name(slide_id)
            if name not in names:
                held = ", ".join(names[:3] + ["..."] * (len(names) > 3)) or "nothing"
                raise SlideScoutError(
                    f"{path}: has no outlines for {slide_id} (it holds {held}). "
                    "Choose a slide that it names, or unzip it and use one of its files."
                )
            with bundle.open(name) as member:
                return _within_limit(path, member)
    except _DAMAGED_ZIP as error:
        raise SlideScoutError(
            f"{path}: this zip is damaged or has a password. Export the outlines again."
        ) from error


def _within_limit(path: Path, file: IO[bytes] | gzip.GzipFile) -> bytes:
    content = file.read(MAX_ANNOTATION_MB * 2**20 + 1)
    if len(content) > MAX_ANNOTATION_MB * 2**20:
        raise SlideScoutError(
            f"{path}: is over {MAX_ANNOTATION_MB} MB. Export only the annotations you need."
        )
    return content
