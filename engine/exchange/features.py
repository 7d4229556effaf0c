"""Feature files that labs already have: finding them, and reading each as a bag."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_formats import (
    Places,
    holds_only_coordinates,
    read_contents,
    read_places,
)
from engine.exchange.names import without_extension
from engine.records import Failure

FEATURE_SUFFIXES = (".h5", ".hdf5", ".pt", ".pth", ".npy")
_UNREAD_SUFFIXES = (".npz", ".pkl", ".pickle", ".safetensors")
_TOOL_FOLDER = re.compile(r"h5_files|pt_files|(slide_)?features_.+")


@dataclass(frozen=True)
class FeatureBag:
    """A slide's vectors, float16 shaped (patches, width).

    `boxes` holds each patch's centre x, centre y and side in level-0 pixels, where known.
    """

    vectors: Array
    boxes: Array | None = None


@dataclass(frozen=True)
class FeatureFiles:
    """One file for each slide, and the inputs that cannot be used."""

    files: list[Path]
    refused: list[Failure]


def feature_stem(path: Path) -> str:
    """The id of the slide that a feature file describes."""
    return without_extension(path.name)


def find_feature_files(paths: Sequence[Path]) -> FeatureFiles:
    """Search files and folders. Twins count once, and lists of coordinates are passed over."""
    twins: dict[tuple[Path, str], set[Path]] = defaultdict(set)
    refused: list[Failure] = []
    for given in paths:
        path = Path(os.path.abspath(given))  # noqa: PTH100 (a link keeps its own name)
        for file in _files_in(path, refused) if path.is_dir() else [path]:
            home = file.parent.parent if _TOOL_FOLDER.fullmatch(file.parent.name) else file.parent
            twins[home, feature_stem(file)].add(file)
    return FeatureFiles(sorted(_best_twin(files) for files in twins.values()), refused)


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


def _files_in(folder: Path, refused: list[Failure]) -> list[Path]:
    def refuse(path: Path, reason: str) -> None:
        refused.append(Failure(str(path), f"{path}: {reason}"))

    def unreadable(error: OSError) -> None:
        refuse(Path(error.filename), f"{error.strerror}. Check the folder's permissions.")

    found, refused_before, seen = [], len(refused), {folder.resolve()}
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in folders if name[0] != "."}
        folders[:] = sorted(name for target, name in targets.items() if target not in seen)
        seen.update(targets)
        for file in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if file.suffix.lower() in _UNREAD_SUFFIXES:
                refuse(file, f"{file.suffix} files are not read. Save it as .h5, .pt or .npy.")
            elif file.suffix.lower() in FEATURE_SUFFIXES and not holds_only_coordinates(file):
                found.append(file)
    if not found and len(refused) == refused_before:
        refuse(
            folder,
            "has no .h5, .pt or .npy file with features (patch coordinates are not enough). "
            "Give the folder that the feature extractor wrote.",
        )
    return found


def _best_twin(files: set[Path]) -> Path:
    """Patch features before the slide vector pooled from them, and HDF5 for its coordinates."""
    bags = {file for file in files if not file.parent.name.startswith("slide_features_")} or files
    encoders = sorted({file.parent for file in bags if "features_" in file.parent.name})
    if len(encoders) > 1:
        raise SlideScoutError(
            f"{encoders[0].parent}: holds several sets of features for the same slides "
            f"({', '.join(folder.name for folder in encoders)}). Import one folder at a time."
        )
    return min(bags, key=lambda file: (file.suffix.lower() not in (".h5", ".hdf5"), file))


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
