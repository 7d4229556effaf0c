"""Reaching the file of an indexed slide, which may have moved or changed since."""

from functools import lru_cache
from pathlib import Path

from engine.errors import SlideScoutError
from engine.records.slides import SlideRecord
from engine.slides.identity import content_id, file_stamp
from engine.slides.opening import open_slide
from engine.slides.slide import Slide
from engine.store.folder import Store


def is_in_place(store: Store, slide: SlideRecord) -> bool:
    """Whether the slide's path still holds the content that was indexed."""
    path = store.path_of(slide)
    try:
        stamp = file_stamp(path)
        return stamp == slide.file_stamp or _content_at(path, stamp) == slide.content_id
    except (SlideScoutError, OSError):
        return False


@lru_cache(4096)
def _content_at(path: Path, stamp: str) -> str:
    return content_id(path)


def open_indexed(store: Store, slide: SlideRecord) -> Slide:
    """Open a slide's pixels, provided that its file is still the one that was indexed."""
    require_in_place(store, slide)
    return open_slide(store.path_of(slide))


def require_in_place(store: Store, slide: SlideRecord) -> None:
    """Refuse a slide whose pixels are not at its path."""
    path = store.path_of(slide)
    if not slide.has_pixels:
        raise SlideScoutError(
            f"{slide.slide_id} was imported as features and has no pixels. Index its slide file."
        )
    if is_in_place(store, slide):
        return
    if path.exists():
        raise SlideScoutError(f"{path} has changed since it was indexed. Index it again.")
    raise SlideScoutError(
        f"{path} is missing. Mount its drive, or index the folder that it has moved to."
    )
