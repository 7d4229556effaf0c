"""Handing a file to the reader of its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, Protocol, cast

from engine.errors import SlideScoutError
from engine.slides import formats, refusals
from engine.slides.plain import open_plain
from engine.slides.slide import Slide
from engine.slides.source import Source
from engine.slides.tiff_files import open_tiff


class Reader(Protocol):
    """What the module that reads a format has. Errors call the file `name`."""

    def count_scenes(self, path: Path, name: str) -> int: ...

    def open_scene(self, path: Path, name: str, scene: int) -> Source: ...


def open_slide(path: Path, scene: int = 0) -> Slide:
    """Open a slide or a plain image, or one `scene` of several; use it as a context manager."""
    return Slide(path, open_file(path, f"{path}, scene {scene}" if scene else str(path), scene))


def count_scenes(path: Path) -> int:
    """How many separately scanned regions a file holds."""
    with _reader(path, str(path)) as reader:
        return reader.count_scenes(path, str(path))


def open_file(path: Path, name: str, scene: int = 0) -> Source:
    """Open a file, which errors call `name`."""
    with _reader(path, name) as reader:
        return reader.open_scene(path, name, scene)


def open_stream(file: BinaryIO, name: str) -> Source:
    """Open a TIFF or a plain image from a file that stands at its start."""
    _require_content(file, name)
    is_tiff = formats.by_signature(file, formats.TIFF) is formats.TIFF
    return open_tiff(file, name) if is_tiff else open_plain(file, name)


@contextmanager
def _reader(path: Path, name: str) -> Iterator[Reader]:
    try:
        found = _format_of(path, name)
        with refusals.needing(found.package, name, found.title):
            module = import_module(f"{__package__}.{found.reader}")
        yield cast(Reader, module)
    except OSError as error:
        raise refusals.inaccessible(name, error) from error


def _format_of(path: Path, name: str) -> formats.Format:
    if refusal := formats.unsupported(path):
        raise refusal
    claimed = formats.by_suffix(path)
    if path.is_dir():
        if claimed is formats.ZARR:
            return claimed
        raise SlideScoutError(f"{name} is a folder. Name a file in it.")
    with path.open("rb") as file:
        _require_content(file, name)
        shown = formats.by_signature(file, claimed)
    # A VSI file starts as a TIFF, which holds only its previews.
    if shown and claimed is not formats.VSI:
        return shown
    return formats.PLAIN if claimed in (None, formats.TIFF) else claimed


def _require_content(file: BinaryIO, name: str) -> None:
    if not file.read(1):
        raise refusals.damaged(name, "it is empty")
    file.seek(0)
