"""Brief, exclusive access to the archive's DuckDB file, and the copy that is kept of it."""

import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from engine.errors import SlideScoutError, read_only
from engine.files import replacing
from engine.notes import Remedy
from engine.records.slides import DATABASE_COPY, DATABASE_FILE
from engine.store.attaching import CONFIG, attach, attached
from engine.store.migrations import FORMAT_VERSION, migrate
from engine.store.rows import Connection, read_settings, set_setting

_LOCK_SECONDS = 120
_COPIED_BYTES_A_SECOND = 2**20
"""A catalog is copied no more often than this pace allows, so that copies cost next to nothing."""


class Database:
    """DuckDB admits one process at a time, so each use opens the file under a lock and closes it.

    Uses must not nest. Commits are counted in the catalog and in a file's name, which putting older
    files back does not undo. An old catalog would take all that is newer for leftovers.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self.copy_path = folder / DATABASE_FILE, folder / DATABASE_COPY
        self._lock = FileLock(folder / "locks" / "database.lock")
        self._revision_path = folder / "locks" / "revision"

    def open(self) -> None:
        """Make the catalog if there is none, and bring an older one to today's format."""
        if not self.path.exists():
            self._create()
        with self.read() as connection:
            current = self._version(connection) == FORMAT_VERSION
        if not current:
            with self.write(deletes=True) as connection:
                migrate(connection, self._version(connection))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection that sees one consistent state."""
        with self._locked(), self._connect(self.path, read_only=True) as connection:
            yield connection

    @contextmanager
    def write(
        self, *, revises: bool = True, deletes: bool = False, passing: bool = False
    ) -> Iterator[Connection]:
        """One transaction. Pass `revises=False` if nothing cached by `revision` can change.

        One that `deletes` slides or members has readers load them all again. What is `passing`,
        such as a past search, need not outlast the process on a read-only disk.
        """
        with self._locked():
            with self._connect(self.path, read_only=False) as connection:
                if revises:
                    # Before the commit: a crash in between costs a reload, not a stale view.
                    self._revise(anew=deletes)
                connection.begin()
                yield connection
                set_setting(connection, "commits", str(commits := _commits(connection) + 1))
                connection.commit()
            self._mark(commits)
            if self._copy_age() * _COPIED_BYTES_A_SECOND > 8 * self.path.stat().st_size:
                self.keep_copy()

    def revision(self) -> str:
        """Text that changes with the archive's content, read without opening the database."""
        try:
            return self._revision_path.read_text()
        except FileNotFoundError:
            return ""

    def keep_copy(self, largest: float = float("inf")) -> None:
        """Bring the copy up to date, unless the catalog has more bytes than `largest`."""
        # On a full disk the old copy stays, and the work that is committed has not failed.
        with self._locked(), suppress(OSError):
            if self.path.stat().st_size <= largest:
                # Reading refuses a catalog that is older than its copy.
                with self.read():
                    pass
                with replacing(self.copy_path) as partial:
                    shutil.copyfile(self.path, partial)

    def is_sound(self) -> bool:
        """Whether the catalog is there, is the latest, and every row of it can be read."""
        if not self.path.exists():
            return False
        with self._locked():
            return self._commits_if_whole(self.path) >= max(0, self._latest())

    def restore(self) -> float:
        """Go on from the later of the catalog and its copy, and return when that was written."""
        with self._locked():
            commits = {path: self._commits_if_whole(path) for path in (self.path, self.copy_path)}
            later = max(commits, key=commits.__getitem__)
            if commits[later] < 0:
                raise SlideScoutError(
                    f"{self.path.parent} has no sound copy of its catalog. "
                    "Put one back from a backup."
                )
            self._revise(anew=True)
            if later != self.path:
                self.path.with_name(f"{DATABASE_FILE}.wal").unlink(missing_ok=True)
                with replacing(self.path) as partial:
                    shutil.copyfile(later, partial)
            self._mark(commits[later])
            return later.stat().st_mtime

    def rewrite(self) -> None:
        """Write the catalog afresh: DuckDB leaves deleted rows in the file's free blocks."""
        with self._locked():
            with replacing(self.path) as partial:
                with self._connect(self.path, read_only=False) as connection:
                    connection.execute("CHECKPOINT")
                with self._connect(partial, read_only=False) as fresh:
                    _copy_into(fresh, self.path)
            self.copy_path.unlink(missing_ok=True)
            self.keep_copy()

    def _revise(self, *, anew: bool) -> None:
        era = "" if anew else era_of(self.revision())
        self._revision_path.write_text(f"{era or uuid.uuid4().hex}/{uuid.uuid4().hex}")

    def _mark(self, commits: int) -> None:
        mark = self._revision_path.with_name(f"commits-{commits}")
        with suppress(OSError):  # On a full disk, the commit has not failed.
            mark.touch()
            for other in set(mark.parent.glob("commits-*")) - {mark}:
                other.unlink()

    def _latest(self) -> int:
        """How many commits the archive is known to have had."""
        names = (path.name.partition("-")[2] for path in self.path.parent.glob("locks/commits-*"))
        if marks := [int(name) for name in names if name.isdecimal()]:
            return max(marks)
        if (copied := self._commits_if_whole(self.copy_path)) >= 0:
            self._mark(copied)
        return copied

    def _commits_if_whole(self, path: Path) -> int:
        """-1 for a catalog that is missing or damaged."""
        if not path.exists():
            return -1
        with _usable(path), duckdb.connect(config=CONFIG) as memory:
            try:
                _copy_into(memory, path)
                return _commits(memory)
            except duckdb.Error as error:
                # A catalog that another program holds open is not damaged.
                if "lock" in str(error).lower().replace("block", ""):
                    raise
                return -1

    def _copy_age(self) -> float:
        return time.time() - (self.copy_path.stat().st_mtime if self.copy_path.exists() else 0)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock.acquire(timeout=_LOCK_SECONDS, poll_interval=0.005):
                yield
        except Timeout:
            raise SlideScoutError(
                f"{self.path} has been held by another process for {_LOCK_SECONDS} s. "
                "Stop that process and try again."
            ) from None

    @contextmanager
    def _connect(self, path: Path, *, read_only: bool) -> Iterator[Connection]:
        if path == self.path and not path.exists():
            # DuckDB would make an empty one.
            raise lost_catalog(path.parent)
        with _usable(path), attached(path, read_only=read_only) as connection:
            if path == self.path and _commits(connection) < self._latest():
                raise SlideScoutError(
                    f"{path} is older than the rest of the archive, and nothing was changed. "
                    "Put the latest one back if you can.",
                    Remedy.RESTORE,
                )
            yield connection

    def _create(self) -> None:
        scripts = sorted(resources.files(__package__).joinpath("schema").iterdir(), key=str)
        with self._locked():
            if self.path.exists():
                return
            with replacing(self.path) as partial, self._connect(partial, read_only=False) as new:
                for script in scripts:
                    new.execute(script.read_text(encoding="utf-8"))
                set_setting(new, "format_version", str(FORMAT_VERSION))

    def _version(self, connection: Connection) -> int:
        try:
            version = int(read_settings(connection)["format_version"])
        except (duckdb.CatalogException, duckdb.BinderException, KeyError):
            raise SlideScoutError(
                f"{self.path} is not a SlideScout catalog. Choose another archive folder."
            ) from None
        if version > FORMAT_VERSION:
            raise SlideScoutError(
                f"{self.path.parent} is an archive of format {version}, and this SlideScout reads "
                f"up to format {FORMAT_VERSION}. Upgrade SlideScout; the archive was not changed."
            )
        return version


class ReadOnlyDatabase(Database):
    """The catalog of an archive that cannot be written to, read into memory and migrated there."""

    def open(self) -> None:
        self._turn = threading.Lock()
        self._load()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._turn:
            # Its owner may be writing to it, and may have removed a patient.
            if self._loaded != self.revision():
                self._load()
            with self._memory.cursor() as connection:
                yield connection

    @contextmanager
    def write(
        self, *, revises: bool = True, deletes: bool = False, passing: bool = False
    ) -> Iterator[Connection]:
        if not passing:
            raise read_only(self.path.parent)
        with self.read() as connection:
            yield connection

    def _load(self) -> None:
        revision, memory = self.revision(), duckdb.connect(config=CONFIG)
        with _usable(self.path):
            _copy_into(memory, self.path)
        migrate(memory, self._version(memory))
        self._loaded, self._memory = revision, memory


def era_of(revision: str) -> str:
    """The part of a revision that stays the same for as long as rows are only added or changed."""
    return revision.partition("/")[0]


def lost_catalog(folder: Path) -> SlideScoutError:
    """The error for an archive whose catalog is gone."""
    cause = f"{folder / DATABASE_FILE} is missing, and nothing was changed. Put it back"
    if (folder / DATABASE_COPY).exists():
        return SlideScoutError(f"{cause} if you can.", Remedy.RESTORE)
    return SlideScoutError(f"{cause} from a backup, or index into another folder.")


def _commits(connection: Connection) -> int:
    with suppress(duckdb.CatalogException, duckdb.BinderException):  # `open` names that fault.
        return int(read_settings(connection).get("commits", 0))
    return 0


def _copy_into(connection: Connection, source: Path) -> None:
    ((own,),) = connection.execute("SELECT current_database()").fetchall()
    attach(connection, source, "source", read_only=True)
    connection.execute(f'COPY FROM DATABASE source TO "{own}"')
    connection.execute("DETACH source")


@contextmanager
def _usable(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        cause = str(error).splitlines()[0]
        raise SlideScoutError(
            f"{path} cannot be used ({cause}). Check that the disk has room and that no other "
            "program has the file open. If not, it is damaged.",
            Remedy.RESTORE,
        ) from error
