"""Telling slides apart by their content, and noticing that one has changed."""

import hashlib
from pathlib import Path

from engine.slides import refusals
from engine.slides.parts import slide_parts

_BLOCK = 2**14
_BLOCKS_SAMPLED = 256
_END = 2**21
"""Each end of a file is read in full: tile tables, whose lengths follow the pixels, lie there."""


def content_id(path: Path) -> str:
    """A hash of a slide's files, whatever their names and place; large ones are sampled."""
    try:
        parts = slide_parts(path)
        digests = _folder_digests(path, parts) if path.is_dir() else sorted(map(_digest, parts))
    except OSError as error:
        raise refusals.inaccessible(str(path), error) from error
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def file_stamp(path: Path) -> str:
    """The total size and latest times of a slide's files, without reading pixels."""
    try:
        stats = [part.stat() for part in slide_parts(path)]
    except OSError as error:
        raise refusals.inaccessible(str(path), error) from error
    # Files from one zip can agree in size and date. The system's own time of change tells a swap.
    times = (max(stat.st_mtime_ns for stat in stats), max(stat.st_ctime_ns for stat in stats))
    return f"{sum(stat.st_size for stat in stats)}:{times[0]}:{times[1]}"


def stamped_size(stamp: str) -> int:
    """The total size that a stamp records, or 0 for none."""
    return int(stamp.partition(":")[0] or 0)


def _folder_digests(folder: Path, parts: list[Path]) -> list[bytes]:
    """A chunk's name is its place in the image. All names and sizes count, and some contents."""
    listing = [(part.relative_to(folder).as_posix(), part.stat().st_size) for part in parts]
    sampled = parts[:: len(parts) // _BLOCKS_SAMPLED + 1]
    described = [part for part in parts if part.name in (".zattrs", "zarr.json")]
    return [ascii(listing).encode(), *map(_digest, (*described, *sampled))]


def _digest(path: Path) -> bytes:
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= 4 * (2 * _END + _BLOCK * _BLOCKS_SAMPLED):
            return hashlib.file_digest(file, "sha256").digest()
        digest = hashlib.sha256(size.to_bytes(8, "big") + file.read(_END))
        for block in range(_BLOCKS_SAMPLED):
            file.seek(_END + (size - 2 * _END) * block // _BLOCKS_SAMPLED)
            digest.update(file.read(_BLOCK))
        file.seek(size - _END)
        digest.update(file.read(_END))
        return digest.digest()
