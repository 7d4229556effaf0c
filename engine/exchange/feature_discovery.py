"""Finding the feature files among files and folders."""

import re
from collections import defaultdict
from pathlib import Path

from engine.errors import SlideScoutError
from engine.exchange.feature_formats import INDEX_ENDINGS, holds_only_coordinates
from engine.exchange.names import FEATURE_SUFFIXES, feature_stem
from engine.folders import Found, Paths, as_paths, walk
from engine.records.slides import Failure

_UNREAD_SUFFIXES = (".npz", ".pkl", ".pickle", ".safetensors")
_TOOL_FOLDER = re.compile(r"h5_files|pt_files|(slide_)?features_.+")


def find_feature_files(paths: Paths) -> Found:
    """Search files and folders. Twins count once, and lists of coordinates are passed over."""
    twins: dict[tuple[Path, str], set[Path]] = defaultdict(set)
    refused: list[Failure] = []
    for path in as_paths(paths):
        for file in _files_in(path, refused) if path.is_dir() else [path]:
            home = file.parent.parent if _TOOL_FOLDER.fullmatch(file.parent.name) else file.parent
            if not file.name.endswith(INDEX_ENDINGS):  # As a shell's `bags/*` names them.
                twins[home, feature_stem(file)].add(file)
    return Found(sorted(_best_twin(files) for files in twins.values()), refused)


def _files_in(folder: Path, refused: list[Failure]) -> list[Path]:
    def refuse(path: Path, reason: str) -> None:
        refused.append(Failure(str(path), f"{path}: {reason}"))

    def unreadable(path: Path, error: OSError) -> None:
        refuse(path, f"{error.strerror}. Check the folder's permissions.")

    found, refused_before = [], len(refused)
    for file in walk(folder, unreadable):
        if holds_only_coordinates(file):
            continue
        if file.suffix.lower() in _UNREAD_SUFFIXES:
            refuse(file, f"{file.suffix} files are not read. Save it as .h5, .pt or .npy.")
        elif file.suffix.lower() in FEATURE_SUFFIXES:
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
