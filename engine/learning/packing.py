"""Models as bytes: named arrays in NumPy's own format, so that loading one runs no code."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from engine.arrays import Array

Packed = TypeVar("Packed")


def pack(model: object) -> bytes:
    """Write a dataclass of arrays, text, tuples and other such dataclasses."""
    buffer = io.BytesIO()
    arrays: dict[str, Any] = dict(_flatten(model, "model"))
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(kind: type[Packed], packed: bytes) -> Packed:
    """Read what `pack` wrote."""
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        return _build(kind, "model", arrays)


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _flatten(getattr(value, field.name), f"{name}.{field.name}")
    elif isinstance(value, tuple):
        yield name, np.asarray(len(value))
        for position, part in enumerate(value):
            yield from _flatten(part, f"{name}.{position}")
    elif value is not None:
        yield name, np.asarray(value)


def _build(kind: Any, name: str, arrays: Mapping[str, Array]) -> Any:
    if isinstance(kind, UnionType):  # An optional part.
        stored = any(key.startswith(f"{name}.") for key in arrays)
        return _build(get_args(kind)[0], name, arrays) if stored else None
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind).items()
        return kind(**{field: _build(hint, f"{name}.{field}", arrays) for field, hint in hints})
    if get_origin(kind) is tuple:
        positions = range(int(arrays[name]))
        return tuple(_build(get_args(kind)[0], f"{name}.{at}", arrays) for at in positions)
    return str(arrays[name]) if kind is str else arrays[name]
