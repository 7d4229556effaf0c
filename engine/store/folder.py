"""The archive's folder: where each thing lives, and who is writing to it."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from engine.errors import SlideScoutError, read_only
from engine.folders import is_archive
from engine.naming import short_digest
from engine.notes import Remedy
from engine.records.sets import EmbeddingSet
from engine.records.slides import DATABASE_COPY, DATABASE_FILE, SlideRecord
from engine.store.catalog import FAILURES_FOLDER, Catalog
from engine.store.database import Database, ReadOnlyDatabase, lost_catalog
from engine.store.vectors import VectorFiles

_OWN_NAME = re.compile(r"([0-9a-f]{16}|[0-9a-f]{32,64})(\.jpg|\.png|\.partial(\.wal)?)?")


class Store:
    """Everything that one archive keeps on disk."""

    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self.asked_at: float | None = None
        """When the job that this process runs was asked for. Slides removed since stay out."""
        self.folder = folder = folder.expanduser().resolve()
        if not is_archive(folder):
            if (folder / DATABASE_COPY).exists() or own_files(folder / "vectors"):
                raise lost_catalog(folder)
            if not create:
                raise SlideScoutError(
                    f"{folder} holds no archive. Check the path, or make one.", Remedy.ADD_SLIDES
                )
        self.read_only = is_archive(folder) and not all(
            os.access(path, os.W_OK) for path in (folder, folder / DATABASE_FILE)
        )
        self.database = (ReadOnlyDatabase if self.read_only else Database)(folder)
        try:
            self.database.open()
        except OSError as error:
            raise SlideScoutError(
                f"{folder} cannot hold an archive ({error.strerror}). "
                "Choose a folder that you may write to."
            ) from error
        self.catalog = Catalog(self.database)
        self.vectors = VectorFiles(self.folder / "vectors")
        self.previews = self.folder / "previews"
        self.failure_pictures = self.folder / FAILURES_FOLDER
        self.uploads = self.folder / "uploads"
        self.worker_log = self.folder / "worker.log"

    def set_folder(self, set_name: str) -> Path:
        """Where a set keeps what it has learnt: its projection and models."""
        return self.folder / "sets" / _folder_name(set_name)

    def cache_folder(self, set_name: str) -> Path:
        """Where a set keeps what can be rebuilt: its FAISS files."""
        return self.folder / "cache" / _folder_name(set_name)

    def index_folder(self, chosen: EmbeddingSet) -> Path:
        """The one folder in there that is in use: a new projection gets a new index."""
        return self.cache_folder(chosen.name) / (chosen.projection or "anchors")

    def previews_of(self, slide: SlideRecord) -> tuple[Path, Path]:
        """The slide's thumbnail and its tissue mask, which both cover all of level 0."""
        return self.previews / f"{slide.content_id}.jpg", self.previews / f"{slide.content_id}.png"

    def stored_path(self, path: Path) -> str:
        """A file's path for the catalog: relative if inside the archive, so that copies work."""
        path = path.resolve()
        if path.is_relative_to(self.folder):
            return path.relative_to(self.folder).as_posix()
        return str(path)

    def path_of(self, slide: SlideRecord) -> Path:
        """The absolute path of a slide's file."""
        return self.folder / slide.path

    def lock(self, name: str) -> FileLock:
        """A lock across processes, which the operating system frees if its holder dies."""
        if self.read_only:
            raise read_only(self.folder)
        return FileLock(self.folder / "locks" / f"{name}.lock")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold this while files exist that the catalog does not name yet: it stops the sweep."""
        lock = self.lock(f"writer-{uuid.uuid4().hex}")
        with self.lock("writers"):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
            with suppress(OSError):
                Path(lock.lock_file).unlink()

    @contextmanager
    def without_writers(self) -> Iterator[bool]:
        """Yield whether no writer is at work. None can start until the block ends."""
        with self.lock("writers"):
            yield all(_clear_if_dead(path) for path in self.folder.glob("locks/writer-*.lock"))


def own_files(folder: Path) -> list[Path]:
    """Only names of the archive's own making: its folder may hold the user's files too."""
    return [path for path in folder.glob("*") if _OWN_NAME.fullmatch(path.name)]


def _clear_if_dead(lock_path: Path) -> bool:
    try:
        with FileLock(lock_path, timeout=0):
            pass
    except Timeout:
        return False
    lock_path.unlink(missing_ok=True)
    return True


def _folder_name(set_name: str) -> str:
    # Set names hold free text.
    return short_digest(set_name.encode())
