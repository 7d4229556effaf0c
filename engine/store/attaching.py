"""Opening a DuckDB file for a moment, without starting DuckDB each time.

Starting it takes fifteen times as long as attaching a file to an instance that is running.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from engine.store.rows import Connection

CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    # Archives then open in any DuckDB that the requirements admit.
    "storage_compatibility_version": "v1.4.0",
    # An instance in memory would spill patients' rows into the working folder.
    "temp_directory": "",
    "threads": 1,
}

_idle: list[Connection] = []
"""Instances with no file attached."""


@contextmanager
def attached(path: Path, *, read_only: bool) -> Iterator[Connection]:
    """A connection to the file alone, which is made if it is absent and closed at the end."""
    try:
        instance = _idle.pop()
    except IndexError:
        instance = duckdb.connect(config=CONFIG)
    with ExitStack() as discard:
        # An error may leave an instance unusable. Closing it closes the file too.
        discard.enter_context(instance)
        with instance.cursor() as connection:
            attach(connection, path, "archive", read_only=read_only)
            connection.execute("USE archive")
            yield connection
        # This moves the log into the file. On a full disk, what is committed stays in the log.
        with suppress(duckdb.Error):
            instance.execute("DETACH archive")
            discard.pop_all()
            _idle.append(instance)


def attach(connection: Connection, path: Path, name: str, *, read_only: bool) -> None:
    """Give a connection the file's tables, under `name`."""
    quoted = str(path).replace("'", "''")
    connection.execute(f"ATTACH '{quoted}' AS {name} (READ_ONLY {read_only})")
