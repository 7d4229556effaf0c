"""Past searches, kept with their queries and results."""

from dataclasses import asdict, dataclass

from engine.store.database import Database
from engine.store.rows import insert_rows


@dataclass(frozen=True)
class SearchSummary:
    """Enough of a past search to list it."""

    search_id: str
    searched_at: float
    title: str
    preview: bytes | None


@dataclass(frozen=True)
class SearchRow(SearchSummary):
    """A past search in full. It is deleted when any of `slide_ids` leaves the archive."""

    image: bytes | None
    content: str
    slide_ids: list[str]


class SearchTable:
    """Rows are written once and never changed."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: SearchRow) -> None:
        """Record a search."""
        with self._database.write(revises=False) as connection:
            insert_rows(connection, "searches", [asdict(row)])

    def get(self, search_id: str) -> SearchRow | None:
        """The search of that id, if it is still kept."""
        with self._database.read() as connection:
            row = connection.execute(
                "SELECT * FROM searches WHERE search_id = ?", [search_id]
            ).fetchone()
        return SearchRow(*row) if row else None

    def latest(self, count: int) -> list[SearchSummary]:
        """The last `count` searches, newest first."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT search_id, searched_at, title, preview FROM searches "
                "ORDER BY searched_at DESC LIMIT ?",
                [count],
            ).fetchall()
        return [SearchSummary(*row) for row in rows]

    def delete(self, search_id: str) -> None:
        """Forget a search and its query image."""
        with self._database.write() as connection:
            connection.execute("DELETE FROM searches WHERE search_id = ?", [search_id])
