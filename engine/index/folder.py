"""An index's folder: segments, and a numbered manifest that names the current ones.

No file is ever overwritten, so a reader is not disturbed by a writer, even on Windows.
"""

import contextlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from engine.files import PARTIAL_SUFFIX, replacing
from engine.index.segments import SUFFIXES, Listing, SealedFile, Segment, Stamp

# A manifest of another format has another name, so the index is simply built again.
FORMAT = 3
MANIFEST = ".manifest"


@dataclass(frozen=True)
class Contents:
    """What a folder holds."""

    listing: Listing
    segments: tuple[Segment, ...] = ()
    """Those that are intact."""
    damaged: tuple[str, ...] = ()
    """Names of files that are missing or changed."""
    manifest: str | None = None


class IndexFolder:
    """Reads and replaces the list of segments, and checks their files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._intact: set[Stamp] = set()
        self._condemned: set[str] = set()

    def listing(self) -> Listing:
        """A cheap value that changes whenever a file does."""
        found = set()
        with contextlib.suppress(OSError), os.scandir(self.path) as entries:
            for entry in entries:
                if entry.name.endswith((MANIFEST, *SUFFIXES)):
                    with contextlib.suppress(OSError):
                        status = entry.stat()
                        found.add((entry.name, status.st_size, status.st_mtime_ns))
        return frozenset(found)

    def read(self, *, thorough: bool = False) -> Contents:
        """The current segments; `thorough` reads every byte of them."""
        while True:
            contents = self._read(self.listing(), thorough)
            # Files also go missing when a writer has just replaced them.
            if not contents.damaged or _newest_manifest(self.listing()) == contents.manifest:
                return contents

    def condemn(self, names: Iterable[str]) -> None:
        """Count files as damaged from now on."""
        self._condemned.update(names)

    @contextlib.contextmanager
    def locked(self, *, wait: bool) -> Iterator[None]:
        """Be the only writer, or raise TimeoutError if there is another and `wait` is false."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / "writer.lock", timeout=-1 if wait else 0):
            yield

    def publish(self, segments: Sequence[Segment]) -> None:
        """Make these the current segments."""
        newest = _newest_manifest(self.listing())
        number = int(newest.partition("-")[0]) + 1 if newest else 1
        body = msgspec.json.encode(segments)
        with replacing(self.path / f"{number:012d}-{FORMAT}{MANIFEST}") as partial:
            partial.write_bytes(b"%d\n%s" % (zlib.crc32(body), body))

    def sweep(self, segments: Sequence[Segment]) -> None:
        """Delete the files of all other segments, and what a killed writer left."""
        needed = {file.name for segment in segments for file in segment.files}
        newest = _newest_manifest(self.listing())
        for path in self.path.iterdir():
            ours = path.suffix in (MANIFEST, *SUFFIXES, PARTIAL_SUFFIX)
            if ours and path.name not in needed and path.name != newest:
                # Windows refuses while a reader has the file mapped; a later sweep gets it.
                with contextlib.suppress(OSError):
                    path.unlink()

    def _read(self, listing: Listing, thorough: bool) -> Contents:
        manifest = _newest_manifest(listing)
        if manifest is None:
            return Contents(listing)
        try:
            named = _parse((self.path / manifest).read_bytes())
        except (OSError, ValueError):
            return Contents(listing, damaged=(manifest,), manifest=manifest)
        stamps = {stamp[0]: stamp for stamp in listing}
        damaged = tuple(
            file.name
            for segment in named
            for file in segment.files
            if not self._is_intact(file, stamps.get(file.name), thorough)
        )
        intact = (s for s in named if not any(file.name in damaged for file in s.files))
        return Contents(listing, tuple(intact), damaged, manifest)

    def _is_intact(self, file: SealedFile, stamp: Stamp | None, thorough: bool) -> bool:
        if stamp is None or file.name in self._condemned:
            return False
        if stamp in self._intact and not thorough:
            return True
        if not file.is_intact(self.path, thorough=thorough):
            self.condemn([file.name])
            return False
        self._intact.add(stamp)
        return True


def _newest_manifest(listing: Listing) -> str | None:
    pattern = rf"\d{{12}}-{FORMAT}\{MANIFEST}"
    return max((name for name, _, _ in listing if re.fullmatch(pattern, name)), default=None)


def _parse(manifest: bytes) -> list[Segment]:
    checksum, body = manifest.split(b"\n", 1)
    if int(checksum) != zlib.crc32(body):
        raise ValueError("wrong checksum")
    return msgspec.json.decode(body, type=list[Segment])
