"""The archive's folder: where each thing lives, and who is writing to it."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from engine.errors import SlideScoutError
from engine.records import SlideRecord
from engine.store.catalog import Catalog
from engine.store.database import Database
from engine.store.vectors import VectorFiles


class Store:
    """Everything that one archive keeps on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        try:
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
            self.database = Database(self.folder)
        except OSError as error:
            raise SlideScoutError(
                f"{self.folder} cannot hold an archive ({error.strerror}). "
                "Choose a folder that you may write to."
            ) from error
        self.catalog = Catalog(self.database)
        self.vectors = VectorFiles(self.folder / "vectors")
        self.previews = self.folder / "previews"
        self.uploads = self.folder / "uploads"

    def set_folder(self, set_name: str) -> Path:
        """Where a set keeps what it has learnt: its projection and models."""
        return self.folder / "sets" / _folder_name(set_name)

    def cache_folder(self, set_name: str) -> Path:
        """Where a set keeps what can be rebuilt: its FAISS files."""
        return self.folder / "cache" / _folder_name(set_name)

    def thumbnail_path(self, content_id: str) -> Path:
        """The slide's overview image, which covers all of level 0."""
        return self.previews / f"{content_id}.jpg"

    def mask_path(self, content_id: str) -> Path:
        """The slide's tissue mask, which covers all of level 0."""
        return self.previews / f"{content_id}.png"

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
    return hashlib.sha256(set_name.encode()).hexdigest()[:16]
