"""Reading a feature file that a lab already has as a bag, with its patches' places."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_formats import (
    INDEX_ENDINGS,
    read_centres,
    read_contents,
    read_places,
)
from engine.exchange.feature_places import Places, grid_step, lattice_step


@dataclass(frozen=True)
class Layout:
    """`boxes` holds each patch's centre x, centre y and side, where known.

    They are in level-0 pixels, or else `in_microns`. See `Places` for the rest.
    """

    boxes: Array | None = None
    in_microns: bool = False
    nominal_mpp: float | None = None
    extent: tuple[float, float] | None = None

    def in_pixels(self, mpp: float) -> Array | None:
        """The boxes on a slide of that scale."""
        if self.boxes is None or not self.in_microns:
            return self.boxes
        return (self.boxes / mpp).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class FeatureBag(Layout):
    """A slide's vectors, float16 shaped (patches, width)."""

    vectors: Array


def read_features(path: Path) -> FeatureBag:
    """Read one slide's features, with the patches' places if this file or one nearby has them."""
    vectors, places = read_contents(path)
    return FeatureBag(**vars(_layout(path, places, len(vectors))), vectors=vectors)


def read_layout(path: Path, count: int) -> Layout:
    """Where a file's `count` patches lie, as far as that is told without reading its features."""
    return _layout(path, read_places(path), count)


def lie_within(boxes: Array | None, width: int, height: int) -> bool:
    """Whether patches, if their places are known, could be those of a slide of that size."""
    return boxes is None or bool((boxes[:, :2] - boxes[:, 2:] / 2 < (width, height)).all())


def _layout(path: Path, places: Places | None, count: int) -> Layout:
    places = places or _slideflow_places(path)
    if places and len(places.corners) != count:
        if count == 1:  # TRIDENT's slide vector comes with the places of all its patches.
            return Layout()
        raise SlideScoutError(
            f"{path}: has {count:,} patches but {len(places.corners):,} coordinates. "
            "Extract the features again."
        )
    if not (places and places.side):
        places = _places_nearby(path, places, count)
    if places is None or (side := places.side or grid_step(places.corners)) is None:
        return Layout()
    boxes = np.column_stack([places.corners + side / 2, np.full(count, side)])
    return Layout(boxes.astype(np.float32), places.in_microns, places.nominal_mpp, places.extent)


def _slideflow_places(path: Path) -> Places | None:
    """Slideflow lists its tiles' centres in a file beside the bag, and not their side."""
    for ending in INDEX_ENDINGS:
        if (index := path.with_name(path.stem + ending)).is_file():
            centres = read_centres(index)
            side = lattice_step(centres)
            return None if side is None else Places(centres - side / 2, side)
    return None


def _places_nearby(path: Path, known: Places | None, count: int) -> Places | None:
    """CLAM keeps the patch size only in `patches/`, and no coordinates in its `.pt` files."""
    for listed in _patch_lists(path.absolute()):
        if known is None and len(listed.corners) == count:
            known = listed
        if known is None or not np.array_equal(listed.corners[:count], known.corners):
            continue
        if len(listed.corners) > count and _unfinished(path.absolute()):
            raise SlideScoutError(
                f"{path}: has {count:,} of the slide's {len(listed.corners):,} patches, as CLAM "
                "did not finish it. Extract the features again."
            )
        if listed.side:
            return replace(listed, corners=known.corners)
    return known


def _patch_lists(path: Path) -> Iterator[Places]:
    candidates = [path.parent.parent / "h5_files" / f"{path.stem}.h5"]
    for folder in path.parents[:3]:
        candidates += [folder / "patches" / f"{path.stem}{end}.h5" for end in ("", "_patches")]
    for candidate in candidates:
        # The features are sound without a damaged neighbour.
        with suppress(SlideScoutError):
            if candidate != path and candidate.is_file() and (places := read_places(candidate)):
                yield places


def _unfinished(path: Path) -> bool:
    """CLAM grows the `.h5` batch by batch, and writes the `.pt` last."""
    twin = path.parent.parent / "pt_files" / f"{path.stem}.pt"
    return path.parent.name == "h5_files" and not twin.exists()
