"""Philips iSyntax through pyisyntax."""

import threading
from pathlib import Path

from isyntax import ISyntax
from isyntax.lowlevel.libisyntax import LibISyntaxError

from engine.arrays import Pixels
from engine.slides import colour, refusals
from engine.slides.source import Level, Source, Window
from engine.slides.tiled import TiledSource, cropped_to, inside

_TILE = 512
_CACHED_TILES = 200
_END_OF_HEADER, _LONGEST_HEADER = b"\r\n\x04", 128 * 2**20


def count_scenes(path: Path, name: str) -> int:
    """A file holds one scan."""
    return 1


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open it."""
    try:
        return ISyntaxSource(ISyntax.open(path, _CACHED_TILES), name)
    except LibISyntaxError as error:
        with path.open("rb") as file:
            if _END_OF_HEADER not in file.read(_LONGEST_HEADER):
                raise refusals.damaged(name, "its header is incomplete") from error
        remedy = "If Philips's viewer opens it, export it as TIFF or DICOM; if not, copy it again."
        raise refusals.unreadable(name, "a layout that is new to pyisyntax", remedy) from error


class ISyntaxSource(TiledSource):
    """The scan, whose levels are padded."""

    def __init__(self, file: ISyntax, name: str) -> None:
        super().__init__(name)
        self._file, self._lock = file, threading.Lock()
        self._stored = [
            Level(*cropped_to(file.dimensions, size, step), 1, _TILE, _TILE, step)
            for size, step in zip(file.level_dimensions, file.level_downsamples, strict=True)
        ]
        self.set_levels(self._stored)
        self.mpp = file.mpp_x or None
        self.profile = bytes(file.read_icc_profile() or b"") or None

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        part = inside(self._stored[stored], tile)
        try:
            with self._lock:
                samples = self._file.read_region(
                    part.left, part.top, part.width, part.height, stored
                )
        except LibISyntaxError as error:
            raise ValueError("the tile cannot be decoded") from error
        return colour.flatten(samples)

    def close(self) -> None:
        super().close()
        with self._lock:
            self._file.close()
