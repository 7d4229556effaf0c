"""Loading what a search needs while the server starts, so that no request waits for it."""

import threading
from contextlib import suppress

from engine.archive import Archive
from engine.errors import SlideScoutError

_SIDE = 320


def start_warming(archive: Archive) -> threading.Thread:
    """Search once in the background, which loads the encoder and the indexes for good."""
    thread = threading.Thread(target=_search_once, args=[archive], daemon=True)
    thread.start()
    return thread


def _search_once(archive: Archive) -> None:
    # Whatever stops this search, such as missing weights, is told to the first who makes one.
    with suppress(SlideScoutError):
        thumbnails = (archive.pictures.thumbnail(slide.slide_id) for slide in archive.slides())
        if (picture := next((one for one in thumbnails if one is not None), None)) is not None:
            step = min(picture.shape[:2]) // _SIDE + 1
            archive.search(picture[::step, ::step].copy())
