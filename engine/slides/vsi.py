"""Olympus VSI through slideio. The pixels are in a folder beside the file."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import slideio

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, refusals
from engine.slides.parts import vsi_folder
from engine.slides.scenes import is_accessory, is_overview, numbered
from engine.slides.source import WHITE, Level, Source, Window
from engine.slides.tiled import TiledSource, cropped_to, inside, sampled_white

slideio.set_log_level("FATAL")


def count_scenes(path: Path, name: str) -> int:
    """How many scenes the file holds."""
    with _parsing(name):
        return len(_scenes(path, name))


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open one of them."""
    with _parsing(name):
        scenes = _scenes(path, name)
        largest = max(scenes, key=lambda one: math.prod(one.size))
        return VsiSource(numbered(scenes, scene, name) if scene else largest, name)


class VsiSource(TiledSource):
    """One of slideio's scenes."""

    def __init__(self, scene: Any, name: str) -> None:
        super().__init__(name)
        if scene.num_channels not in (1, 3):
            raise refusals.fluorescent(name, scene.num_channels)
        self._scene, self._lock = scene, threading.Lock()
        self._depth, self._time = map(self.middle_of, (scene.num_z_slices, scene.num_t_frames))
        self._stored = []
        for info in map(scene.get_zoom_level_info, range(scene.num_zoom_levels)):
            step, tile = round(1 / info.scale), info.tile_size
            size = cropped_to(scene.size, (info.size.width, info.size.height), step)
            self._stored.append(
                Level(*size, 1, tile.width or size[0], tile.height or size[1], step)
            )
        self.set_levels(self._stored)
        self.mpp, self._white = _scale(scene), float(WHITE)
        if scene.get_channel_data_type(0) != np.uint8:
            last = len(self._stored) - 1
            self._white = sampled_white(self._stored[last], lambda tile: self._samples(last, tile))

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        samples = self._samples(stored, tile)
        # A tile that was never scanned comes as zeros.
        return colour.flatten(colour.to_bytes(samples, self._white)) if samples.any() else None

    def close(self) -> None:
        super().close()
        with self._lock:
            self._scene.close()

    def _samples(self, stored: int, tile: Window) -> Array:
        part = inside(self._stored[stored], tile)
        with self._lock:
            samples = self._scene.read_block_from_level(
                stored,
                (part.left, part.top, part.width, part.height),
                slices=(self._depth, self._depth + 1),
                frames=(self._time, self._time + 1),
            )
        return samples.reshape(part.height, part.width, -1)


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, IndexError) as error:
        # slideio starts with the place in its own source.
        cause = refusals.brief(str(error).rpartition(".cpp:")[2].lstrip("0123456789:"))
        if "support" in cause.lower():
            raise refusals.unreadable(
                name, f"a feature that is new to slideio ({cause})"
            ) from error
        raise refusals.damaged(name, cause) from error


def _scenes(path: Path, name: str) -> list[Any]:
    slide = slideio.open_slide(str(path), "VSI")
    named = [
        one for one in map(slide.get_scene, range(slide.num_scenes)) if not is_accessory(one.name)
    ]
    scales = list(map(_scale, named))
    if scenes := [one for one in named if not is_overview(_scale(one), scales)]:
        return scenes
    if vsi_folder(path).is_dir():
        raise refusals.no_scan(name)
    raise SlideScoutError(
        f"{name} is an Olympus VSI slide whose data folder is missing. "
        f"Copy {vsi_folder(path).name} beside it."
    )


def _scale(scene: Any) -> float | None:
    return round(1e6 * scene.resolution[0], 9) or None
