"""OME-Zarr folders, of any version, through zarr: the ome-zarr package hides stored chunks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from defusedxml import ElementTree
from imagecodecs.numcodecs import register_codecs

from engine.arrays import Array, Pixels
from engine.errors import SlideScoutError
from engine.slides import colour, refusals
from engine.slides.scenes import is_accessory, is_overview, numbered
from engine.slides.source import WHITE, Level, Source, Window
from engine.slides.tiff_scale import in_microns
from engine.slides.tiled import TiledSource, sampled_white

_SMALLEST_TILE = 256
_DEEPEST_IMAGE = 3
"""A plate has rows, wells and fields."""
_PARSING_ERRORS = (
    ValueError, KeyError, IndexError, TypeError, AttributeError, ArithmeticError, SyntaxError,
)  # fmt: skip

register_codecs(verbose=False)


@dataclass(frozen=True)
class _Image:
    """A group that holds a pyramid, and its entry in `multiscales`."""

    group: Any
    pyramid: dict[str, Any]

    @property
    def axes(self) -> list[dict[str, str]]:
        """Early versions give bare names, or leave the usual five unsaid."""
        listed = self.pyramid.get("axes", "tczyx")
        return [axis if isinstance(axis, dict) else {"name": axis} for axis in listed]

    @property
    def names(self) -> list[str]:
        return [axis["name"].lower() for axis in self.axes]

    @property
    def arrays(self) -> list[Any]:
        return [self.group[level["path"]] for level in self.pyramid["datasets"]]

    @property
    def mpp(self) -> float | None:
        at = self.names.index("x")
        scales = [
            step["scale"][at]
            for holder in (self.pyramid, self.pyramid["datasets"][0])
            for step in holder.get("coordinateTransformations") or ()
            if "scale" in step
        ]
        return in_microns(math.prod(scales), self.axes[at].get("unit")) if scales else None


def count_scenes(path: Path, name: str) -> int:
    """How many images the folder holds."""
    with _parsing(name):
        return len(_scenes(path, name))


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open one of them."""
    with _parsing(name):
        scenes = _scenes(path, name)
        largest = max(scenes, key=lambda image: image.arrays[0].size)
        return ZarrSource(numbered(scenes, scene, name) if scene else largest, name)


class ZarrSource(TiledSource):
    """One image with its pyramid."""

    def __init__(self, image: _Image, name: str) -> None:
        super().__init__(name)
        self._arrays, self._axes = image.arrays, image.names
        # Unpickling a chunk would run whatever code its maker chose.
        if any("pickle" in str(array.metadata.to_dict()).lower() for array in self._arrays):
            raise refusals.unreadable(name, "chunks stored as Python pickles")
        lengths = dict(zip(self._axes, self._arrays[0].shape, strict=True))
        if lengths.get("c", 1) not in (1, 3) and not self._has_alpha(image, lengths["c"]):
            raise refusals.fluorescent(name, lengths["c"])
        self.middle_of(math.prod(n for axis, n in lengths.items() if axis not in "cyx"))
        levels = [self._level(array) for array in self._arrays]
        self.set_levels(levels)
        self.mpp, self._white = image.mpp, float(WHITE)
        if self._arrays[0].dtype != np.uint8:
            self._white = sampled_white(levels[-1], lambda tile: self._samples(-1, tile))

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        samples = self._samples(stored, tile)
        pixels = colour.flatten(np.ascontiguousarray(colour.to_bytes(samples, self._white)))
        # A chunk that was never written comes as zeros, and a tile may hold several.
        width, height = (self._arrays[stored].chunks[self._axes.index(axis)] for axis in "xy")
        held = Window(0, 0, pixels.shape[1], pixels.shape[0])
        for _, part in held.split(width, height) if samples.shape[2] > 1 else ():
            if not samples[part.within(held)].any():
                pixels[part.within(held)] = WHITE
        return pixels

    def _has_alpha(self, image: _Image, channels: int) -> bool:
        """Four channels are RGBA if they are bytes, stored a pixel at a time."""
        return channels == 4 and self._axes[-1] == "c" and image.arrays[0].dtype == np.uint8

    def _level(self, array: Any) -> Level:
        places = [self._axes.index(axis) for axis in "xy"]
        width, height = (array.shape[at] for at in places)
        across, down = (array.chunks[at] * -(-_SMALLEST_TILE // array.chunks[at]) for at in places)
        return Level(width, height, 1, across, down)

    def _samples(self, stored: int, tile: Window) -> Array:
        array = self._arrays[stored]
        wanted = {
            "y": slice(tile.top, tile.top + tile.height),
            "x": slice(tile.left, tile.left + tile.width),
            "c": slice(None),
        }
        lengths = zip(self._axes, array.shape, strict=True)
        samples = array[tuple(wanted.get(axis, length // 2) for axis, length in lengths)]
        kept = [axis for axis in self._axes if axis in wanted]
        return np.atleast_3d(samples.transpose([kept.index(a) for a in "yxc" if a in kept]))


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    try:
        yield
    except (*_PARSING_ERRORS, FileNotFoundError) as error:
        if "codec" in f"{type(error).__name__} {error}".lower():
            feature = f"a rare kind of compression ({refusals.brief(error)})"
            raise refusals.unreadable(name, feature) from error
        raise refusals.damaged(name, error) from error


def _scenes(path: Path, name: str) -> list[_Image]:
    root = zarr.open(path, mode="r")
    images = list(_images(root, _DEEPEST_IMAGE)) if isinstance(root, zarr.Group) else []
    if not images:
        raise SlideScoutError(f"{name} is Zarr, but holds no OME-Zarr image. {refusals.CONVERT}")
    titles = _converted_titles(path)
    named = [
        image
        for image in images
        if not any(map(is_accessory, (image.pyramid.get("name"), titles.get(image.group.path))))
        and not is_accessory(image.group.basename)
    ]
    scales = [image.mpp for image in named]
    if not (scenes := [image for image in named if not is_overview(image.mpp, scales)]):
        raise refusals.no_scan(name)
    return scenes


def _images(group: Any, depth: int) -> Iterator[_Image]:
    attributes = group.attrs.get("ome", group.attrs)
    if pyramids := attributes.get("multiscales"):
        yield _Image(group, pyramids[0])
    elif depth:
        # By length first, so that 10 follows 9. What `labels` holds are segmentations.
        for key, below in sorted(group.groups(), key=lambda pair: (len(pair[0]), pair[0])):
            if key != "labels":
                yield from _images(below, depth - 1)


def _converted_titles(path: Path) -> dict[str, str | None]:
    """The names of the numbered groups, as bioformats2raw keeps them."""
    if not (listing := path / "OME" / "METADATA.ome.xml").exists():
        return {}
    images = ElementTree.parse(listing).iterfind("{*}Image")
    return {str(number): image.get("Name") for number, image in enumerate(images)}
