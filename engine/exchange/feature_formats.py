"""The containers that features come in: HDF5, PyTorch and NumPy files."""

import math
import pickle
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError
from engine.exchange.feature_checks import MAX_PATCHES, as_bag, as_corners, not_stored
from engine.exchange.feature_places import Places, stated_places
from engine.pytorch import fetch_torch

INDEX_ENDINGS = (".index.npz", ".index.npy")
"""Of the files in which Slideflow lists a bag's tiles."""

_FEATURE_KEYS = ("features", "feats", "feature", "embeddings", "embedding", "feat")
_COORD_KEYS = ("coords", "coordinates")
_HDF5_SUFFIXES = (".h5", ".hdf5")
_LARGEST_INDEX = 16 * MAX_PATCHES


def read_contents(path: Path) -> tuple[Array, Places | None]:
    """The float16 vectors in a feature file of any kind, and the places that it states."""
    suffix = path.suffix.lower()
    with _naming_faults(path):
        if path.stat().st_size == 0:
            raise SlideScoutError(f"{path}: the file is empty. Copy or extract it again.")
        if suffix in _HDF5_SUFFIXES:
            with _open_hdf5(path) as file:
                return as_bag(path, _stored(path, file, _pick(path, file))), _places(path, file)
        if suffix in (".pt", ".pth"):
            return _read_torch(path)
        if suffix == ".npy":
            return as_bag(path, np.lib.format.open_memmap(path, mode="r")), None
    raise SlideScoutError(f"{path}: not a feature file. Give .h5, .pt or .npy files.")


def read_places(path: Path) -> Places | None:
    """The places that a file states if it is HDF5; its features, if any, are not read."""
    if path.suffix.lower() not in _HDF5_SUFFIXES:
        return None
    with _naming_faults(path), _open_hdf5(path) as file:
        return _places(path, file)


def read_centres(path: Path) -> Array:
    """The x and y of each tile's centre, from one of Slideflow's index files."""
    with _naming_faults(path):
        if path.suffix == ".npy":
            return as_corners(path, np.lib.format.open_memmap(path, mode="r"))
        with zipfile.ZipFile(path) as package:
            # The index of a TFRecord has byte offsets under the first name.
            name = "locations.npy" if "locations.npy" in package.namelist() else "arr_0.npy"
            if package.getinfo(name).file_size > _LARGEST_INDEX:
                raise SlideScoutError(f"{path}: lists too many tiles. Extract fewer.")
            with package.open(name) as array:
                return as_corners(path, np.lib.format.read_array(array))


def holds_only_coordinates(path: Path) -> bool:
    """Whether this is one of the patch lists that tools keep beside features."""
    if path.name.endswith(INDEX_ENDINGS):
        return True
    if path.suffix.lower() not in _HDF5_SUFFIXES:
        return False
    try:
        with _naming_faults(path), _open_hdf5(path) as file:
            return "coords" in file and _feature_key(list(file)) is None
    except SlideScoutError:
        return False  # Reading it will name the fault.


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except SlideScoutError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SlideScoutError(f"{path}: missing or not readable. Check the path.") from error
    except MemoryError as error:
        raise SlideScoutError(f"{path}: does not fit in memory. Keep fewer patches.") from error
    except Exception as error:  # Three libraries, each with many ways to fail on damaged bytes.
        cause = " ".join(str(error).split())[:100]
        raise SlideScoutError(
            f"{path}: damaged, cut short or not a plain {path.suffix} array ({cause}). "
            "Copy or extract it again."
        ) from error


def _feature_key(keys: Collection[Any]) -> Any:
    """The usual name for features or, failing that, the only name beside the coordinates."""
    others = [key for key in keys if key not in (*_COORD_KEYS, "imgs")]
    return next((key for key in _FEATURE_KEYS if key in keys), None) or (
        others[0] if len(others) == 1 else None
    )


def _pick(path: Path, parts: Mapping[Any, Any]) -> Any:
    key = _feature_key(list(parts))
    if key is None:
        held = ", ".join(repr(name) for name in list(parts)[:5]) or "nothing"
        raise SlideScoutError(
            f"{path}: has no 'features'; it holds {held}. Give the feature extractor's output."
        )
    return parts[key]


def _open_hdf5(path: Path) -> h5py.File:
    # Locks are refused by many network drives, and nothing is written here.
    return h5py.File(path, "r", locking=False)


def _places(path: Path, file: h5py.File) -> Places | None:
    coords = next((file[key] for key in _COORD_KEYS if key in file), None)
    if coords is None:
        return None
    corners = as_corners(path, _stored(path, file, coords))
    return stated_places(path, corners, {**file.attrs, **coords.attrs}, has_feats="feats" in file)


def _stored(path: Path, file: h5py.File, dataset: Any) -> Any:
    """Refuse a dataset whose values are not all in the file: HDF5 would make up zeros."""
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
        raise SlideScoutError(f"{path}: {dataset.name!r} is not an array. Save one array a slide.")
    if dataset.chunks:
        needed = math.prod(-(-n // c) for n, c in zip(dataset.shape, dataset.chunks, strict=True))
        whole = dataset.id.get_num_chunks() >= needed
    else:
        whole = dataset.id.get_storage_size() >= dataset.nbytes
    if not whole or dataset.external or dataset.file != file:
        raise not_stored(path, dataset.shape)
    return dataset


def _read_torch(path: Path) -> tuple[Array, Places | None]:
    saved = _load_tensors(path)
    if not isinstance(saved, Mapping):
        return as_bag(path, _as_array(path, saved)), None
    vectors = as_bag(path, _as_array(path, _pick(path, saved)))
    coords = next((saved[key] for key in _COORD_KEYS if key in saved), None)
    if coords is None:
        return vectors, None
    return vectors, stated_places(path, as_corners(path, _as_array(path, coords)), saved)


def _load_tensors(path: Path) -> Any:
    """Load tensors and NumPy arrays of numbers, and refuse every other pickled object."""
    fetch_torch()
    import torch  # Takes seconds, and only these files need it.

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as package:
            unpacked = sum(part.file_size for part in package.infolist())
        if unpacked > path.stat().st_size:
            raise SlideScoutError(f"{path}: is a compressed archive. Save it with torch.save.")
    rebuild_array: Any = np.empty(0).__reduce__()[0]
    number_types = [type(np.dtype(code)) for code in "efdilq"]
    allowed = [np.ndarray, np.dtype, rebuild_array, *number_types]
    allowed.append((rebuild_array, "numpy.core.multiarray._reconstruct"))  # Its name in NumPy 1.
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise SlideScoutError(
            f"{path}: is damaged or holds more than tensors, and pickled code is never run. "
            "Save the features as one tensor."
        ) from error


def _as_array(path: Path, value: Any) -> Array:
    import torch

    if not isinstance(value, torch.Tensor | np.ndarray):
        raise SlideScoutError(
            f"{path}: holds a {type(value).__name__}. Save the features as one tensor."
        )
    if value.nbytes > path.stat().st_size:
        raise not_stored(path, value.shape)
    if isinstance(value, np.ndarray):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
