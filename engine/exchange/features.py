"""Reading a feature file that a lab already has as a bag, with its patches' places."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_formats import Places, read_contents, read_places


@dataclass(frozen=True)
class FeatureBag:
    """A slide's vectors, float16 shaped (patches, width).

    `boxes` holds each patch's centre x, centre y and side in level-0 pixels, where known.
    """

    vectors: Array
    boxes: Array | None = None


def read_features(path: Path) -> FeatureBag:
    """Read one slide's features, with the patches' places if this file or one nearby has them."""
    vectors, places = read_contents(path)
    count = len(vectors)
    if places and len(places.corners) != count:
        if count == 1:  # TRIDENT's slide vector comes with the places of all its patches.
            return FeatureBag(vectors)
        raise SlideScoutError(
            f"{path}: has {count:,} patches but {len(places.corners):,} coordinates. "
            "Extract the features again."
        )
    if not (places and places.side):
        places = _places_nearby(path, places, count)
    if places is None or (side := places.side or _grid_step(places.corners)) is None:
        return FeatureBag(vectors)
    boxes = np.column_stack([places.corners + side / 2, np.full(count, side)])
    return FeatureBag(vectors, boxes.astype(np.float32))


def lie_within(boxes: Array | None, width: int, height: int) -> bool:
    """Whether patches, if their places are known, could be those of a slide of that size."""
    return boxes is None or bool((boxes[:, :2] - boxes[:, 2:] / 2 < (width, height)).all())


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
            return Places(known.corners, listed.side)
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


def _grid_step(corners: Array) -> float | None:
    """The commonest distance between neighbours, which is the side of patches that abut."""
    steps = []
    for points in (corners, corners[:, ::-1]):
        along, across = np.diff(points[np.lexsort(points.T)], axis=0).T
        steps.append(along[(across == 0) & (along > 0)])
    values, counts = np.unique(np.concatenate(steps), return_counts=True)
    # A step of a few units means that the coordinates count tiles and not pixels.
    return float(step) if len(values) and (step := values[counts.argmax()]) >= 16 else None
