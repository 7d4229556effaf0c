"""Walking the folders that a user names."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.records.slides import DATABASE_FILE, Failure

Paths = str | Path | Sequence[str | Path]

_SYSTEM_FOLDERS = (
    "__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found",
)  # fmt: skip


@dataclass(frozen=True)
class Found:
    """One file for each slide, and the paths that cannot be used."""

    files: list[Path]
    refused: list[Failure]


def as_paths(paths: Paths) -> list[Path]:
    """One path or several, as absolute paths. A link keeps its own name."""
    listed = [paths] if isinstance(paths, str | Path) else paths
    return [Path(os.path.abspath(Path(path).expanduser())) for path in listed]  # noqa: PTH100


def is_hidden(path: Path) -> bool:
    """Whether the operating system or a file server made this for its own use."""
    return path.name.startswith(".") or path.name in _SYSTEM_FOLDERS


def is_archive(folder: Path) -> bool:
    """Whether the folder holds an archive."""
    return os.path.isfile(folder / DATABASE_FILE)  # noqa: PTH113 (Path's raises if it is closed)


def walk(
    top: Path,
    on_error: Callable[[Path, OSError], None],
    is_leaf: Callable[[Path], bool] = lambda _: False,
) -> Iterator[Path]:
    """The files at or under `top`, and the folders that `is_leaf` keeps whole.

    Hidden entries and archives are passed over. A folder is entered once, however many links lead
    to it, and under its own name if it has one here.
    """
    pending, entered = deque([top]), set()
    while pending:
        path = pending.popleft()
        try:
            if not path.is_dir() or is_leaf(path):
                yield path
            elif (real := path.resolve()) not in entered and (path == top or not is_archive(path)):
                entered.add(real)
                for entry in sorted(path.iterdir(), reverse=True):
                    if not is_hidden(entry):
                        (pending.append if entry.is_symlink() else pending.appendleft)(entry)
        except OSError as error:
            on_error(path, error)
