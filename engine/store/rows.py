"""Reading and writing the rows that every table's code needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

Connection = duckdb.DuckDBPyConnection

AMONG = "IN (SELECT unnest(?::VARCHAR[]))"
"""SQL for being in a list of text, which is given as one parameter."""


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


def held_keys(connection: Connection) -> set[str]:
    """The keys of all the vector folders that sets hold."""
    return {key for (key,) in connection.execute("SELECT key FROM members").fetchall()}


def last_change(connection: Connection, table: str) -> int:
    """The number of the latest change to `slides` or `members`, which its rows carry."""
    return connection.execute(f"SELECT coalesce(max(changed), 0) FROM {table}").fetchall()[0][0]


def write_changed(connection: Connection, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert or replace rows of `slides` or `members`, so that readers find just these."""
    mark = {"changed": last_change(connection, table) + 1}
    insert_rows(connection, table, [{**row, **mark} for row in rows], replace=True)
