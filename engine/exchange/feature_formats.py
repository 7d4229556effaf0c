"""The containers that features come in: HDF5, PyTorch and NumPy files."""

import math
import pickle
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from engine.arrays import Array
from engine.errors import SlideScoutError

MAX_FEATURE_VALUES = 2**30
MAX_FEATURE_WIDTH = 2**16

_FEATURE_KEYS = ("features", "feats", "feature", "embeddings", "embedding", "feat")
_COORD_KEYS = ("coords", "coordinates")
_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Contents:
    """What a file holds, each part None if absent. `side` is a patch's, in level-0 pixels."""

    vectors: Array | None
    corners: Array | None = None
    side: float | None = None


def read_contents(path: Path, *, vectors: bool = True) -> Contents:
    """Read any feature file. Without `vectors`, an HDF5 file gives only its coordinates."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size == 0:
            raise SlideScoutError(f"{path}: the file is empty. Copy or extract it again.")
        if suffix in (".h5", ".hdf5"):
            return _read_hdf5(path, vectors)
        if suffix in (".pt", ".pth"):
            return _read_torch(path)
        if suffix == ".npy":
            return Contents(_as_bag(path, np.lib.format.open_memmap(path, mode="r")))
    except SlideScoutError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SlideScoutError(f"{path}: missing or not readable. Check the path.") from error
    except Exception as error:  # Three libraries, each with many ways to fail on damaged bytes.
        cause = " ".join(str(error).split())[:100]
        raise SlideScoutError(
            f"{path}: damaged, cut short or not a plain {suffix} array ({cause}). "
            "Copy or extract it again."
        ) from error
    raise SlideScoutError(f"{path}: not a feature file. Give .h5, .pt or .npy files.")


def holds_only_coordinates(path: Path) -> bool:
    """Whether this is one of the patch lists that CLAM and TRIDENT keep beside features."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return False
    try:
        with h5py.File(path, "r", locking=False) as file:
            return "coords" in file and _feature_key(list(file)) is None
    except OSError:
        return False  # Reading it will name the fault.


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


def _read_hdf5(path: Path, vectors: bool) -> Contents:
    # Locks are refused by many network drives, and nothing is written here.
    with h5py.File(path, "r", locking=False) as file:
        coords = next((file[key] for key in _COORD_KEYS if key in file), None)
        bag = _as_bag(path, _stored(path, file, _pick(path, file))) if vectors else None
        if coords is None:
            return Contents(bag)
        corners = _as_corners(path, _stored(path, file, coords))
        return Contents(bag, corners, _stated_side({**file.attrs, **coords.attrs}))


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
        raise SlideScoutError(
            f"{path}: claims an array of {dataset.shape} that is not stored in it. "
            "Extract the features again."
        )
    return dataset


def _stated_side(attributes: Mapping[str, Any]) -> float | None:
    """TRIDENT states the side at level 0; CLAM states it at a level, with that level's scale."""

    def number(name: str) -> float:
        try:
            return float(np.ravel(attributes[name])[0])
        except (KeyError, IndexError, TypeError, ValueError):
            return math.nan

    sides = (
        number("patch_size_level0"),
        number("patch_size")
        * number("level0_magnification")
        / (number("target_magnification") or math.nan),
        number("patch_size") * number("downsample"),
        number("patch_size") if number("patch_level") == 0 else math.nan,
    )
    return next((side for side in sides if 0 < side < math.inf), None)


def _read_torch(path: Path) -> Contents:
    import torch  # Takes seconds, and only these files need it.

    packed = zipfile.is_zipfile(path)
    if packed:
        with zipfile.ZipFile(path) as package:
            parts = package.infolist()
        if sum(part.file_size for part in parts) > path.stat().st_size:
            raise SlideScoutError(f"{path}: is a compressed archive. Save it with torch.save.")
    arrays = [np.empty(0).__reduce__()[0], np.ndarray, np.dtype]
    arrays += [type(np.dtype(code)) for code in "efdilq"]
    try:
        with torch.serialization.safe_globals(arrays):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise SlideScoutError(
            f"{path}: holds something other than tensors, and pickled code is never run. "
            "Save the features as one tensor."
        ) from error

    def as_array(value: Any) -> Array:
        if isinstance(value, np.ndarray):
            return value
        if not isinstance(value, torch.Tensor):
            raise SlideScoutError(
                f"{path}: holds a {type(value).__name__}. Save the features as one tensor."
            )
        _check_size(path, value.shape)
        if value.numel() * value.element_size() > path.stat().st_size:
            raise SlideScoutError(
                f"{path}: claims an array of {tuple(value.shape)} that is not stored in it. "
                "Extract the features again."
            )
        return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()

    if not isinstance(saved, Mapping):
        return Contents(_as_bag(path, as_array(saved)))
    coords = next((saved[key] for key in _COORD_KEYS if key in saved), None)
    corners = None if coords is None else _as_corners(path, as_array(coords))
    return Contents(_as_bag(path, as_array(_pick(path, saved))), corners, _stated_side(saved))


def _check_size(path: Path, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_FEATURE_VALUES or (shape and shape[-1] > MAX_FEATURE_WIDTH):
        raise SlideScoutError(
            f"{path}: claims an array of {tuple(shape)}; a slide may have {MAX_FEATURE_VALUES:,} "
            f"values, {MAX_FEATURE_WIDTH:,} to a patch. Save a row a patch, for fewer patches."
        )


def _as_corners(path: Path, coords: Any) -> Array:
    _check_size(path, coords.shape)
    return np.array(coords[()])


def _as_bag(path: Path, source: Any) -> Array:
    """Check an array and copy it as float16, a block at a time, to spare memory."""
    shape = tuple(source.shape)
    _check_size(path, shape)
    if 0 in shape:
        raise SlideScoutError(
            f"{path}: the bag is empty. Check that tissue was found on the slide."
        )
    if source.dtype.kind not in "fiu":
        raise SlideScoutError(f"{path}: holds {source.dtype} values. Save features as floats.")
    if not shape or shape[-1] < 2 or sum(length > 1 for length in shape[:-1]) > 1:
        raise SlideScoutError(
            f"{path}: has the shape {shape}. Save features as (patches, width), or as one vector."
        )
    if len(shape) != 2:
        source = np.reshape(source[()], (-1, shape[-1]))
    bag = np.empty(source.shape, dtype=np.float16)
    step = _BLOCK_VALUES // shape[-1]
    for start in range(0, len(bag), step):
        block = source[start : start + step]
        with np.errstate(over="ignore"):
            bag[start : start + step] = block
        finite = np.isfinite(bag[start : start + step]).all(axis=1)
        if not finite.all():
            row = int(finite.argmin())
            raise SlideScoutError(f"{path}: row {start + row} holds {_fault(block[row])}.")
    if not bag.any():
        raise SlideScoutError(f"{path}: every value is zero or nearly. Extract the features again.")
    return bag


def _fault(row: Array) -> str:
    if np.isnan(row).any():
        return "NaN. Extract the features again, in full precision"
    if np.isinf(row).any():
        return "infinity. Extract the features again, in full precision"
    return f"{np.abs(row).max():g}, beyond the 65,504 of float16. Scale the features down"
