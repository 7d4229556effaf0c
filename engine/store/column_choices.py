"""The roles that the user gave to a table's columns, kept for the next table with its headers."""

import json
from collections.abc import Mapping, Sequence

from engine.naming import digest, folded
from engine.records.tables import Columns
from engine.store.database import Database
from engine.store.rows import set_setting


def remembered_columns(settings: Mapping[str, str], header: Sequence[str]) -> Columns:
    """The latest choice for those headers, in any order."""
    prefix = _prefix(header)
    latest = max((name for name in settings if name.startswith(prefix)), default=None)
    return dict(json.loads(settings[latest])) if latest else {}


def remember_columns(
    database: Database, header: Sequence[str], columns: Columns, at: float
) -> None:
    """Keep the choice that was made for the table applied `at` that time."""
    with database.write() as connection:
        set_setting(connection, f"{_prefix(header)}{at:.6f}", json.dumps(columns))


def forget_columns(database: Database, at: float) -> None:
    """Go back to the choice before that one."""
    with database.write() as connection:
        connection.execute("DELETE FROM settings WHERE name LIKE ?", [f"columns:%:{at:.6f}"])


def _prefix(header: Sequence[str]) -> str:
    return f"columns:{digest('|'.join(sorted(filter(None, map(folded, header)))))}:"
