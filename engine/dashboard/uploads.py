"""Putting uploaded files where the engine can read them."""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamlit.typing import UploadedFile

from engine.errors import SlideScoutError
from engine.files import replacing

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]')
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 200


def keep(uploads: Path, upload: UploadedFile) -> Path:
    """Store an upload in the archive's folder for them. The same content gets the same place."""
    return _save(upload, uploads / hashlib.sha256(upload.getbuffer()).hexdigest()[:16])


@contextmanager
def borrowed(upload: UploadedFile) -> Iterator[Path]:
    """An upload as a file that lasts for the block. Errors name it as the user knows it."""
    with tempfile.TemporaryDirectory() as folder:
        path = _save(upload, Path(folder))
        try:
            yield path
        except SlideScoutError as error:
            raise SlideScoutError(str(error).replace(str(path), upload.name)) from error


def safe_name(name: str) -> str:
    """A file name that is valid everywhere, names no other folder, and keeps its suffix."""
    name = _UNSAFE.sub("_", name).encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
    name = name.strip(". ")
    return f"_{name}" if not name or _RESERVED_ON_WINDOWS.match(name) else name


def _save(upload: UploadedFile, folder: Path) -> Path:
    path = folder / safe_name(upload.name)
    try:
        if not path.exists():
            with replacing(path) as partial:
                partial.write_bytes(upload.getbuffer())
    except OSError as error:
        raise SlideScoutError(
            f"{upload.name} cannot be saved in {folder.parent} ({error.strerror}). Free some space."
        ) from error
    return path
