"""The pixels of an archive's slides."""

from pathlib import Path

from engine.arrays import Pixels
from engine.regions.slide_files import open_indexed
from engine.slides.images import load_image
from engine.slides.slide import Slide
from engine.store.folder import Store


class Pictures:
    """Thumbnails and masks are kept in the archive, so they show while a drive is away."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def open(self, slide_id: str) -> Slide:
        """The slide's file, to be closed by the caller."""
        return open_indexed(self._store, self._store.catalog.snapshot().slide(slide_id))

    def thumbnail(self, slide_id: str) -> Pixels | None:
        """An overview of all of level 0, or None for a slide with no pixels."""
        return _load(self.thumbnail_path(slide_id))

    def thumbnail_path(self, slide_id: str) -> Path:
        """Where that overview is kept, if there is one."""
        return self._store.thumbnail_path(self._content_id(slide_id))

    def mask(self, slide_id: str) -> Pixels | None:
        """White where there is tissue, at the thumbnail's size, or None with no pixels."""
        return _load(self._store.mask_path(self._content_id(slide_id)))

    def _content_id(self, slide_id: str) -> str:
        return self._store.catalog.snapshot().slide(slide_id).content_id


def _load(path: Path) -> Pixels | None:
    return load_image(path) if path.exists() else None
