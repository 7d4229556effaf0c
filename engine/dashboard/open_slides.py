"""Slides kept open while someone looks at them, since opening one costs more than a tile."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from engine.archive import Archive
from engine.arrays import Pixels
from engine.geometry import Region

# Short, because Windows can neither move nor delete a file that is open.
_IDLE_SECONDS = 15

_Key = tuple[str, str, str]


class Slide(Protocol):
    """What the pages need of an open slide."""

    def read_region(self, region: Region, size: tuple[int, int]) -> Pixels: ...
    def close(self) -> None: ...


@dataclass
class _Shared:
    slide: Future[Slide] = field(default_factory=Future)
    readers: int = 0
    closing: threading.Timer | None = None


_open: dict[_Key, _Shared] = {}
_lock = threading.Lock()


@contextmanager
def reading(archive: Archive, slide_id: str) -> Iterator[Slide]:
    """The slide, shared with other threads and closed once none has used it for a while."""
    record = archive.slide(slide_id)
    key = (str(archive.path), str(record.path), record.content_id)
    with _lock:
        first = key not in _open
        shared = _open.setdefault(key, _Shared())
        shared.readers += 1
        if shared.closing:
            shared.closing.cancel()
    if first:
        # Outside the lock: a slow network drive must not hold up other slides.
        try:
            shared.slide.set_result(archive.pictures.open(slide_id))
        except Exception as error:
            with _lock:
                del _open[key]
            shared.slide.set_exception(error)
    slide = shared.slide.result()
    try:
        yield slide
    finally:
        with _lock:
            shared.readers -= 1
            if not shared.readers:
                shared.closing = threading.Timer(_IDLE_SECONDS, _close_if_idle, [key, shared])
                shared.closing.daemon = True
                shared.closing.start()


def _close_if_idle(key: _Key, shared: _Shared) -> None:
    with _lock:
        if shared.readers or _open.get(key) is not shared:
            return
        del _open[key]
    shared.slide.result().close()
