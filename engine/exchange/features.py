"""Feature files that labs already have: finding them, and reading each as a bag."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_formats import Contents, holds_only_coordinates, read_contents
from engine.exchange.names import without_extension
from engine.records import Failure

# Of twins, the first is taken: HDF5 files hold coordinates too.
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
    contents = read_contents(path)
    assert contents.vectors is not None
    count = len(contents.vectors)
    if count == 1 and contents.corners is not None and contents.corners.size > 2:
        return FeatureBag(contents.vectors)  # TRIDENT's slide vector comes with all its patches.
    corners, side = _checked_corners(path, contents.corners, count), contents.side
    if side is None:
        corners, side = _places_nearby(path, corners, count)
    if corners is None or (side := side or _grid_step(corners)) is None:
        return FeatureBag(contents.vectors)
    boxes = np.column_stack([corners + side / 2, np.full(count, side)])
    return FeatureBag(contents.vectors, boxes.astype(np.float32))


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
    if len(files) == 1:
        return next(iter(files))
    # Patch features are worth more than the slide vector that was pooled from them.
    bags = [file for file in files if not file.parent.name.startswith("slide_features_")] or [
        *files
    ]
    encoders = sorted({file.parent.name for file in bags if "features_" in file.parent.name})
    if len(encoders) > 1:
        raise SlideScoutError(
            f"{bags[0].parent.parent}: holds the same slides from several encoders "
            f"({', '.join(encoders)}). Import one of those folders at a time."
        )
    return min(bags, key=lambda file: (file.suffix.lower() not in FEATURE_SUFFIXES[:2], file))


def _checked_corners(path: Path, corners: Array | None, count: int) -> Array | None:
    if corners is None:
        return None
    if corners.shape[-1:] != (2,) or corners.size != 2 * count:
        raise SlideScoutError(
            f"{path}: has {count:,} patches but coordinates shaped {corners.shape}. "
            "Extract the features again."
        )
    if corners.dtype.kind not in "fiu" or not (np.abs(corners) < 2**31).all():
        raise SlideScoutError(
            f"{path}: its coordinates are not pixels. Extract the features again."
        )
    return corners.reshape(count, 2).astype(np.float64)


def _places_nearby(
    path: Path, corners: Array | None, count: int
) -> tuple[Array | None, float | None]:
    """CLAM keeps the patch size only in `patches/`, and no coordinates in its `.pt` files."""
    for listed in _patch_lists(path):
        assert listed.corners is not None
        if corners is None and len(listed.corners) == count:
            corners = listed.corners
        if corners is None or not np.array_equal(listed.corners[:count], corners):
            continue
        if len(listed.corners) > count and _unfinished(path):
            raise SlideScoutError(
                f"{path}: has {count:,} of the slide's {len(listed.corners):,} patches, as CLAM "
                "did not finish it. Extract the features again."
            )
        if listed.side:
            return corners, listed.side
    return corners, None


def _patch_lists(path: Path) -> Iterator[Contents]:
    candidates = [path.parent.parent / "h5_files" / f"{path.stem}.h5"]
    for folder in path.absolute().parents[:3]:
        candidates += [folder / "patches" / f"{path.stem}{end}.h5" for end in ("", "_patches")]
    for candidate in candidates:
        if candidate == path or not candidate.is_file():
            continue
        try:
            listed = read_contents(candidate, vectors=False)
            size = 0 if listed.corners is None else listed.corners.size
            corners = _checked_corners(candidate, listed.corners, size // 2)
        except SlideScoutError:
            continue  # The features are sound without it.
        if corners is not None:
            yield Contents(None, corners, listed.side)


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
