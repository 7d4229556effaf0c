"""A DICOM whole-slide series: pydicom parses its files, and imagecodecs decodes their frames.

OpenSlide reads YCbCr JPEG 2000 as red, misplaces padded levels and refuses `YBR_FULL`. wsidicom
hides the stored frames, which the rules here need.
"""

import math
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom.errors import BytesLengthException

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.slides import refusals
from engine.slides.dicom import WHOLE_SLIDE_CLASS
from engine.slides.dicom_frames import Instance, Placement
from engine.slides.parts import slide_parts
from engine.slides.scenes import numbered
from engine.slides.source import WHITE, Level, Source, Window, blank
from engine.slides.tiled import DECODING_ERRORS, TiledSource, cropped_to, sampled_white

_PARSING_ERRORS = (
    *DECODING_ERRORS, ArithmeticError, AttributeError, BytesLengthException, EOFError, KeyError,
    TypeError, struct.error,
)  # fmt: skip
_NOT_THE_SCAN = ("LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER")
_ROUNDING = 1.5
"""How many pixels a level that is not padded can differ by from its exact size."""
_SAME_CORNER = 1.0
"""How many millimetres apart the levels of one pyramid may start."""


def count_scenes(path: Path, name: str) -> int:
    """How many regions of the glass the series has a pyramid of."""
    with _parsing(name):
        return len(_scenes(path, name))


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open one of them."""
    with _parsing(name):
        scenes = _scenes(path, name)
        largest = max(scenes, key=lambda files: math.prod(files[0].size))
        return DicomSource(numbered(scenes, scene, name) if scene else largest, name)


class DicomSource(TiledSource):
    """One pyramid, from its files in order of size."""

    def __init__(self, files: Sequence[Instance], name: str) -> None:
        super().__init__(name)
        base = files[0]
        by_level: dict[Level, list[Instance]] = defaultdict(list)
        for file in files:
            if level := _level_of(file, base):
                by_level[level].append(file)
            else:
                self._warn(f"{file.path.name} is no level of the scan, and is left out.")
        # Of levels that differ only in their tiles, one will do.
        levels = [*{level.width: level for level in reversed(by_level)}.values()]
        levels.sort(key=lambda level: -level.width)
        self._stored = [_Frames(by_level[level], name) for level in levels]
        shrinks = [min((file.shrinks for file in by_level[level]), key=len) for level in levels]
        self.set_levels(levels, shrinks)
        self.middle_of(self._stored[0].plane[0])
        self.mpp, self.profile = base.mpp, base.profile
        is_deep = base.header.BitsAllocated > 8
        self._white = sampled_white(levels[-1], self._stored[-1].samples) if is_deep else WHITE

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        pixels = blank(tile.width // shrink, tile.height // shrink)
        for file, place in self._stored[stored].on(tile):
            decoded = file.pixels(place.frame, shrink, self._white)
            if (place.left, place.top) == (tile.left, tile.top):
                pixels[: decoded.shape[0], : decoded.shape[1]] = decoded
                continue
            whole = Window(place.left, place.top, tile.width, tile.height)
            part = dict(whole.split(tile.width, tile.height))[tile]
            pixels[part.within(tile)] = decoded[part.within(whole)]
        return pixels


class _Frames:
    """The frames of one level's middle focal plane, found when first asked for."""

    def __init__(self, files: Sequence[Instance], name: str) -> None:
        self._files, self._name = files, name

    @cached_property
    def plane(self) -> tuple[int, dict[Window, list[tuple[Instance, Placement]]]]:
        """How many planes there are, and the middle one's frames by the tiles that they touch."""
        first = self._files[0]
        with _parsing(self._name):
            placed = [(file, place) for file in self._files for place in file.placements()]
        channels = list(dict.fromkeys(place.channel for _, place in placed))
        if len(channels) > 1 and first.header.SamplesPerPixel == 1:
            raise refusals.fluorescent(self._name, len(channels))
        # Depths are compared within a tile, since the focus follows the section across the glass.
        stacks: dict[tuple[int, int], list[tuple[Instance, Placement]]] = defaultdict(list)
        for file, place in sorted(placed, key=lambda pair: pair[1].depth):
            if place.channel == channels[0]:
                stacks[place.left, place.top].append((file, place))
        if first.is_full and len(stacks) < np.ceil(np.divide(first.size, first.tile)).prod():
            raise refusals.damaged(self._name, "some of its tiles, or their files, are missing")
        tiles = defaultdict(list)
        for corner, stack in stacks.items():
            for tile, _ in Window(*corner, *first.tile).split(*first.tile):
                tiles[tile].append(stack[len(stack) // 2])
        return max(map(len, stacks.values())), tiles

    def on(self, tile: Window) -> list[tuple[Instance, Placement]]:
        """The frames that touch a tile."""
        return self.plane[1].get(tile, [])

    def samples(self, tile: Window) -> Array | None:
        """The stored values of one of them."""
        return next((file.samples(place.frame) for file, place in self.on(tile)), None)


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    """pydicom converts a value when it is asked for, so a garbled header can fail at any time."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except _PARSING_ERRORS as error:
        raise refusals.damaged(name, error) from error


def _scenes(path: Path, name: str) -> list[list[Instance]]:
    """The files of each scene, from the finest."""
    pyramids: dict[str | None, list[Instance]] = defaultdict(list)
    for file in sorted(_scan_files(path, name), key=lambda file: -math.prod(file.size)):
        pyramids[file.header.get("PyramidUID")].append(file)
    unnamed = pyramids.pop(None) if None in pyramids and len(pyramids) > 1 else []
    scenes: dict[tuple[float, ...], list[Instance]] = defaultdict(list)
    for files in pyramids.values():
        files.sort(key=lambda file: file.mpp or math.inf)
        bases = [file for file in files if (file.mpp or 0) <= 1.01 * (files[0].mpp or 0)]
        for file in files:
            base = min(bases, key=lambda base: _apart(base, file))
            # A region that was scanned at a lower power. Converters may give a level no corner.
            if _apart(base, file) > _SAME_CORNER and (
                any(file.corner) or not _level_of(file, base)
            ):
                bases.append(base := file)
            scenes[(*np.round(base.corner, 1), *base.size)].append(file)
    for file in unnamed:
        min(scenes.values(), key=lambda files: _apart(files[0], file)).append(file)
    return [files for _, files in sorted(scenes.items())]


def _apart(base: Instance, file: Instance) -> float:
    """In tenths of a millimetre: levels of one pyramid can differ a little."""
    return round(math.dist(base.corner, file.corner), 1)


def _scan_files(path: Path, name: str) -> list[Instance]:
    files: dict[str, Instance] = {}
    for file in map(Instance, slide_parts(path)):
        kind = file.header.get("SOPClassUID") or file.header.file_meta.MediaStorageSOPClassUID
        if kind != WHOLE_SLIDE_CLASS and kind.keyword:
            raise SlideScoutError(
                f"{name} is DICOM, but not a whole-slide image ({kind.name}). Save it as PNG."
            )
        if not set(file.header.get("ImageType") or ()).isdisjoint(_NOT_THE_SCAN):
            continue
        file.check_readable(name)
        if file.is_cut_short():
            raise refusals.damaged(name, f"{file.path.name} ends before its last tile")
        files.setdefault(file.header.get("SOPInstanceUID", file.path), file)
    if not files:
        raise refusals.no_scan(name)
    return list(files.values())


def _level_of(file: Instance, base: Instance) -> Level | None:
    """Philips pads every level to whole tiles, so that only its spacing tells its reduction."""
    stated = (file.mpp or 0) / (base.mpp or math.inf)
    step = round(stated) if abs(stated - round(stated)) < stated / 100 else stated
    size = np.array(file.size)
    ratio = max(base.size) / size[np.argmax(base.size)]
    is_in_shape = np.abs(np.divide(base.size, ratio) - size).max() <= 2 * _ROUNDING
    if step > 1:
        excess = size - np.divide(base.size, step)
        is_padded = excess.max() > _ROUNDING and (excess > -np.array(base.tile)).all()
        if is_padded and not (is_in_shape and (size % file.tile).any()):
            return Level(*cropped_to(base.size, file.size, step), 1, *file.tile, step)
    return Level(*file.size, 1, *file.tile) if is_in_shape else None
