"""Brief, exclusive access to the archive's DuckDB file, and its format version."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from filelock import FileLock, Timeout

from engine.errors import SlideScoutError
from engine.files import replacing
from engine.records import DATABASE_FILE

Connection = duckdb.DuckDBPyConnection


def _from_format_1(connection: Connection) -> None:
    connection.execute("ALTER TABLE model_slides ADD COLUMN held_out_label VARCHAR")
    connection.execute("ALTER TABLE model_slides ADD COLUMN held_out_confidence DOUBLE")


FORMAT_VERSION = 2
MIGRATIONS: dict[int, Callable[[Connection], None]] = {1: _from_format_1}
"""For each older format, the step that raises it by one."""

_LOCK_SECONDS = 120
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    # Archives then open in any DuckDB that the requirements admit.
    "storage_compatibility_version": "v1.4.0",
    "threads": 1,
}


class Database:
    """DuckDB admits one process at a time, so each use opens the file under a lock and closes it.

    Uses must not nest.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / DATABASE_FILE
        self._lock = FileLock(folder / "locks" / "database.lock")
        self._revision_path = folder / "locks" / "revision"
        if not self.path.exists():
            self._create()
        self._migrate()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection that sees one consistent state."""
        with self._locked(), self._connect(self.path, read_only=True) as connection:
            yield connection

    @contextmanager
    def write(self, *, revises: bool = True) -> Iterator[Connection]:
        """One transaction. Pass `revises=False` if nothing cached by `revision` can change."""
        with self._locked(), self._connect(self.path, read_only=False) as connection:
            if revises:
                # Before the commit: a crash in between costs readers a reload, not a stale view.
                self._revision_path.write_text(uuid.uuid4().hex)
            connection.begin()
            yield connection
            connection.commit()

    def revision(self) -> str:
        """Text that changes with the archive's content, read without opening the database."""
        try:
            return self._revision_path.read_text()
        except FileNotFoundError:
            return ""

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
        try:
            with duckdb.connect(path, read_only=read_only, config=_CONFIG) as connection:
                yield connection
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            cause = str(error).splitlines()[0]
            raise SlideScoutError(
                f"{self.path} cannot be used ({cause}). Check that the disk has room and that no "
                "other program has the file open; restore it from a copy if it is damaged."
            ) from error

    def _create(self) -> None:
        scripts = sorted(resources.files(__package__).joinpath("schema").iterdir(), key=str)
        with self._locked():
            if self.path.exists():
                return
            with replacing(self.path) as partial, self._connect(partial, read_only=False) as new:
                for script in scripts:
                    new.execute(script.read_text(encoding="utf-8"))
                set_setting(new, "format_version", str(FORMAT_VERSION))

    def _migrate(self) -> None:
        with self.read() as connection:
            version = self._version(connection)
        if version > FORMAT_VERSION:
            raise SlideScoutError(
                f"{self.path.parent} is an archive of format {version}, and this SlideScout reads "
                f"up to format {FORMAT_VERSION}. Upgrade SlideScout; the archive was not changed."
            )
        if version < FORMAT_VERSION:
            with self.write() as connection:
                for older in range(self._version(connection), FORMAT_VERSION):
                    MIGRATIONS[older](connection)
                set_setting(connection, "format_version", str(FORMAT_VERSION))

    def _version(self, connection: Connection) -> int:
        try:
            return int(read_settings(connection)["format_version"])
        except (duckdb.CatalogException, duckdb.BinderException, KeyError):
            raise SlideScoutError(
                f"{self.path} is not a SlideScout catalog. Choose another archive folder."
            ) from None


def read_settings(connection: Connection) -> dict[str, str]:
    """The archive's named settings."""
    return dict(connection.execute("SELECT name, value FROM settings").fetchall())


def set_setting(connection: Connection, name: str, value: str) -> None:
    """Set one named setting."""
    connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [name, value])


def insert_rows(
    connection: Connection, table: str, rows: Sequence[Mapping[str, Any]], *, replace: bool = False
) -> None:
    """Insert many rows at once, through Arrow: `executemany` is hundreds of times slower."""
    if rows:
        connection.register("incoming", pa.Table.from_pylist(rows))
        verb = "INSERT OR REPLACE" if replace else "INSERT"
        connection.execute(f"{verb} INTO {table} BY NAME SELECT * FROM incoming")
        connection.unregister("incoming")
