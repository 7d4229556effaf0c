"""The archives that this server shows. An address names one by its token, never by its path."""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path

from engine.archive import Archive
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.folders import is_archive
from engine.locations import default_archive, demo_archive

_LIST_NAME = "other_archives.txt"

_home: Path | None = None
_opened: dict[str, Archive] = {}
_opening = threading.Lock()


def set_home(folder: Path) -> None:
    """Name the archive that a visitor sees first, creating it if need be."""
    global _home
    _home = _open(folder).path


def home() -> Archive | None:
    """The archive that a visitor sees first, or None if the launcher did not start this server."""
    return _open(_home) if _home else None


def token_of(folder: Path) -> str:
    """The name of an archive in addresses, which is the same after a restart."""
    return hashlib.sha256(bytes(folder.expanduser().resolve())).hexdigest()[:10]


def known() -> dict[str, Path]:
    """The folders of the archives on offer, by token."""
    folders = [_home, default_archive(), demo_archive(), *_listed()] if _home else []
    return {token_of(folder): folder for folder in folders if is_archive(folder)}


def by_token(token: str) -> Archive:
    """The archive that an address names."""
    if token in _opened:
        return _opened[token]
    if token not in known():
        raise SlideScoutError(
            "This link is to an archive that is not open here. Open its folder on the Archive page."
        )
    return _open(known()[token])


def add(folder: Path) -> Archive:
    """Open or create an archive, and offer it from now on."""
    archive = _open(folder)
    if _home and token_of(folder) not in known():
        with replacing(_home / _LIST_NAME) as partial:
            partial.write_text("\n".join(map(str, [*_listed(), archive.path])), "utf-8")
    return archive


def is_vacant(folder: Path) -> bool:
    """Whether an archive could be made in the folder without landing among other files."""
    with suppress(OSError):
        return not folder.exists() or not any(folder.iterdir())
    return False


def _listed() -> list[Path]:
    if _home is None or not (_home / _LIST_NAME).is_file():
        return []
    return [Path(line) for line in (_home / _LIST_NAME).read_text("utf-8").splitlines()]


def _open(folder: Path) -> Archive:
    # One Archive a folder for the life of the server, so that its indexes stay loaded.
    with _opening:
        token = token_of(folder)
        if token not in _opened:
            _opened[token] = Archive.open(folder)
        return _opened[token]
