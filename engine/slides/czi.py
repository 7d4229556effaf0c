"""Zeiss CZI through pylibCZIrw, which lays overlapping camera fields side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from defusedxml import ElementTree
from pylibCZIrw import czi

from engine.arrays import Array, Pixels
from engine.slides import colour, refusals
from engine.slides.scenes import numbered
from engine.slides.source import WHITE, Level, Source, Window
from engine.slides.tiled import TiledSource, inside, sampled_white

_TILE = 1024
_CACHE_BYTES = 128 * 2**20
_CODECS = (0, 4, 5, 6)  # None, JPEG XR and two kinds of zstd.
_OTHER_CODECS = {1: "JPEG", 2: "LZW"}


class _Block(NamedTuple):
    """A stored camera field, or a tile of the pyramid. Its `box` is in level-0 pixels."""

    box: tuple[int, int, int, int]
    step: int
    plane: dict[str, int]
    pixel_type: str
    codec: int


def count_scenes(path: Path, name: str) -> int:
    """How many scenes the file holds. Its label and preview are attachments, and never listed."""
    with _opened(path, name) as reader:
        return len(_scenes(reader, name))


def open_scene(path: Path, name: str, scene: int) -> Source:
    """Open one scene, or all where they lie."""
    with ExitStack() as stack:
        reader = stack.enter_context(_opened(path, name))
        scenes = _scenes(reader, name)
        chosen = [numbered(scenes, scene, name)] if scene else scenes
        source = CziSource(reader, [block for blocks in chosen for block in blocks], name)
        source.closing = stack.pop_all()
        return source


class CziSource(TiledSource):
    """The picture that some of a file's blocks make."""

    closing: ExitStack

    def __init__(self, reader: Any, blocks: Sequence[_Block], name: str) -> None:
        super().__init__(name)
        self._reader = reader
        scenes = {block.plane.get("S") for block in blocks}
        self._scene = scenes.pop() if len(scenes) == 1 else None
        self._plane = self._choose_plane(blocks)
        blocks = [b for b in blocks if all(b.plane.get(d, n) == n for d, n in self._plane.items())]
        _check_readable(blocks, name)
        boxes = np.array([block.box for block in blocks if block.step == 1])
        self._corner, self._boxes = boxes[:, :2].min(axis=0), boxes
        width, height = (boxes[:, 2:].max(axis=0) - self._corner).tolist()
        # Only stored levels, as the library makes others by dropping pixels.
        self._steps = sorted({block.step for block in blocks if block.step <= min(width, height)})
        self._stored = [
            Level(width // step, height // step, 1, _TILE, _TILE, step) for step in self._steps
        ]
        self.set_levels(self._stored)
        self.mpp = _stated_mpp(reader)
        self._white: float = WHITE
        if blocks[0].pixel_type not in ("Bgr24", "Gray8"):
            self._white = sampled_white(self._stored[-1], lambda tile: self._samples(-1, tile, 0))
        # The library takes a share of an integer's range, and a float as it is.
        self._glass = self._white if "Float" in blocks[0].pixel_type else 1

    def decode(self, stored: int, tile: Window, shrink: int) -> Pixels | None:
        samples = self._samples(stored, tile, self._glass)
        if samples is None:
            return None
        return colour.flatten(
            np.ascontiguousarray(colour.to_bytes(samples[..., ::-1], self._white))
        )

    def close(self) -> None:
        super().close()
        self.closing.close()

    def _choose_plane(self, blocks: Sequence[_Block]) -> dict[str, int]:
        """The first colour channel, the middle of a stack, and the first of anything else."""
        coloured = [block for block in blocks if block.pixel_type.startswith("Bgr")]
        if not coloured and (channels := len({block.plane.get("C") for block in blocks})) > 1:
            raise refusals.fluorescent(self.name, channels)
        blocks, plane = coloured or blocks, {}
        for axis in sorted({axis for block in blocks for axis in block.plane} - {"S"}):
            places = sorted({block.plane.get(axis, 0) for block in blocks})
            plane[axis] = places[self.middle_of(len(places)) if axis in "ZT" else 0]
            blocks = [block for block in blocks if block.plane.get(axis, 0) == plane[axis]]
        return plane

    def _samples(self, stored: int, tile: Window, background: float) -> Array | None:
        step, part = self._steps[stored], inside(self._stored[stored], tile)
        start = self._corner + np.array([part.left, part.top]) * step
        size = np.array([part.width, part.height]) * step
        if not ((self._boxes[:, :2] < start + size) & (self._boxes[:, 2:] > start)).all(1).any():
            return None
        area = (*start.tolist(), *size.tolist())
        samples = self._reader.read(
            area, self._plane, self._scene, 1 / step, None, [background] * 3
        )
        # The library rounds its size down, in single precision.
        return np.atleast_3d(cv2.resize(samples, (part.width, part.height)))


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    try:
        cache = czi.CacheOptions(max_memory_usage=_CACHE_BYTES)
        with czi.open_czi(str(path), cache_options=cache) as reader:
            yield reader
    except (RuntimeError, ValueError, IndexError) as error:
        raise refusals.damaged(name, error) from error


def _scenes(reader: Any, name: str) -> list[list[_Block]]:
    scenes: dict[int, list[_Block]] = defaultdict(list)

    def note(_: int, stored: Any) -> bool:
        place, plane = stored.logicalRect, stored.coordinate.to_dict()
        box = place.x, place.y, place.x + place.w, place.y + place.h
        size = stored.physicalSize
        step = max(round(max(place.w, place.h) / max(size.w, size.h, 1)), 1)
        block = _Block(box, step, plane, stored.pixelType.name, stored.compressionModeRaw)
        scenes[plane.get("S", -1)].append(block)
        return True

    reader.enumerate_subblocks(note)
    # A pyramid may span all scenes, and then belongs to none.
    found = [blocks for _, blocks in sorted(scenes.items()) if any(b.step == 1 for b in blocks)]
    if not found:
        raise refusals.damaged(name, "it holds no image")
    return found


def _check_readable(blocks: Sequence[_Block], name: str) -> None:
    remedy = "Save it from ZEN with JPEG XR or zstd compression."
    for codec in {block.codec for block in blocks} - set(_CODECS):
        title = _OTHER_CODECS.get(codec, "a camera's own")
        raise refusals.unreadable(name, f"{title} compression inside CZI", remedy)
    if blocks[0].pixel_type not in czi.CziReader.PIXEL_TYPES:
        feature = f"pixels of the type {blocks[0].pixel_type}"
        raise refusals.unreadable(name, feature, "Export it as an RGB image.")


def _stated_mpp(reader: Any) -> float | None:
    with suppress(RuntimeError, ValueError, ElementTree.ParseError):
        metadata = ElementTree.fromstring(reader.raw_metadata)
        metres = metadata.findtext("Metadata/Scaling/Items/Distance[@Id='X']/Value", "0")
        return round(1e6 * float(metres), 9) or None
    return None
