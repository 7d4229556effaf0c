"""The pixels of an archive's slides, whose files may have moved or changed since."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np

from engine.arrays import Pixels
from engine.errors import SlideScoutError
from engine.outlines import outline_mask
from engine.records.regions import SlideRegion
from engine.records.slides import SlideRecord
from engine.slides.identity import content_id, file_stamp
from engine.slides.images import load_image
from engine.slides.opening import open_slide
from engine.slides.query import region_image
from engine.slides.slide import Slide
from engine.store.folder import Store

GLASS = 240
"""The grey that stands for what is blanked out of a picture."""


class Pictures:
    """Thumbnails and masks are kept in the archive, so they show while a drive is away."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def open(self, slide_id: str) -> Slide:
        """The slide's file, to be closed by the caller."""
        return open_indexed(self._store, self._store.catalog.snapshot().slide(slide_id))

    def thumbnail(self, slide_id: str) -> Pixels | None:
        """An overview of all of level 0. With no pixels, a map of its patches, or else None."""
        return _load(self.thumbnail_path(slide_id))

    def thumbnail_path(self, slide_id: str) -> Path:
        """Where that overview is kept, if there is one."""
        return self._previews(slide_id)[0]

    def mask(self, slide_id: str) -> Pixels | None:
        """White where there is tissue, at the thumbnail's size, or None if that is unknown."""
        return _load(self._previews(slide_id)[1])

    def cut(self, place: SlideRegion) -> Pixels:
        """A region's pixels, at a size that suits a query. Beyond any outline is blank glass."""
        with self.open(place.slide_id) as slide:
            image = region_image(slide, place.region)
        if place.outline is None:
            return image
        drawn = outline_mask(place.outline, place.region, (image.shape[1], image.shape[0]))
        return np.where(drawn[..., None], image, np.uint8(GLASS))

    def why_unreadable(self, slide_id: str) -> str | None:
        """Why the slide's pixels cannot be read just now, with the remedy. None if they can."""
        slide = self._store.catalog.snapshot().slide(slide_id)
        # Opening is slow, so it is left to say what is wrong.
        at_hand = slide.has_pixels and is_in_place(self._store, slide)
        if not (at_hand and os.access(self._store.path_of(slide), os.R_OK)):
            try:
                open_indexed(self._store, slide).close()
            except SlideScoutError as error:
                return str(error)
        return None

    def _previews(self, slide_id: str) -> tuple[Path, Path]:
        return self._store.previews_of(self._store.catalog.snapshot().slide(slide_id))


def _load(path: Path) -> Pixels | None:
    return load_image(path) if path.exists() else None


def is_in_place(store: Store, slide: SlideRecord) -> bool:
    """Whether the slide's path still holds the content that was indexed."""
    path = store.path_of(slide)
    try:
        stamp = file_stamp(path)
        return stamp == slide.file_stamp or _content_at(path, stamp) == slide.file_id
    except (SlideScoutError, OSError):
        return False


@lru_cache(4096)
def _content_at(path: Path, stamp: str) -> str:
    return content_id(path)


def open_indexed(store: Store, slide: SlideRecord) -> Slide:
    """Open a slide's pixels, provided that its file is still the one that was indexed."""
    require_in_place(store, slide)
    return open_recorded(store.path_of(slide), slide)


def open_recorded(path: Path, slide: SlideRecord) -> Slide:
    """Open a slide's scene. If it was indexed in other coordinates, places would be wrong."""
    opened = open_slide(path, slide.scene)
    if slide.width and (opened.width, opened.height) != (slide.width, slide.height):
        opened.close()
        raise SlideScoutError(
            f"{opened.name} is no longer read as it was when it was indexed. Index it again."
        )
    return opened


def require_in_place(store: Store, slide: SlideRecord) -> None:
    """Refuse a slide whose pixels are not at its path."""
    path = store.path_of(slide)
    if not slide.has_pixels:
        raise SlideScoutError(
            f"{slide.slide_id} was imported as features and has no pixels. Import it again with "
            "the folder of its slide."
        )
    if is_in_place(store, slide):
        return
    if path.exists():
        raise SlideScoutError(f"{path} has changed since it was indexed. Index it again.")
    raise SlideScoutError(
        f"{path} is missing. Mount its drive, or index the folder that it has moved to."
    )
