"""Past searches, kept with their queries and results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from engine.errors import SlideScoutError
from engine.records.searches import SearchSummary
from engine.store.database import Database
from engine.store.rows import AMONG, insert_rows


@dataclass(frozen=True)
class SearchRow(SearchSummary):
    """A past search in full. It is deleted when any of `slide_ids` leaves the archive."""

    image: bytes | None
    content: str
    slide_ids: list[str]


class SearchTable:
    """A row changes only when its search is refined."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: SearchRow, content_ids: Mapping[str, str]) -> None:
        """Record a search, provided that each of its slides still has that content."""
        with self._database.write(revises=False, passing=True) as connection:
            held = connection.execute(
                f"SELECT slide_id, content_id FROM slides WHERE slide_id {AMONG}",
                [row.slide_ids],
            ).fetchall()
            if dict(held) != {slide_id: content_ids.get(slide_id) for slide_id in row.slide_ids}:
                # It names no slide, since a worker's error is stored.
                raise SlideScoutError(
                    "A slide in these results was removed or replaced meanwhile. Search again."
                )
            insert_rows(connection, "searches", [asdict(row)], replace=True)

    def get(self, search_id: str) -> SearchRow | None:
        """The search of that id, if it is still kept."""
        with self._database.read() as connection:
            row = connection.execute(
                "SELECT * FROM searches WHERE search_id = ?", [search_id]
            ).fetchone()
        return SearchRow(*row) if row else None

    def latest(self, count: int, skip: int) -> list[SearchSummary]:
        """`count` searches, newest first, after the `skip` newest."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT search_id, searched_at, title, preview FROM searches "
                "ORDER BY searched_at DESC, search_id LIMIT ? OFFSET ?",
                [count, skip],
            ).fetchall()
        return [SearchSummary(*row) for row in rows]

    def count(self) -> int:
        """How many searches are kept."""
        with self._database.read() as connection:
            return int(connection.execute("SELECT count(*) FROM searches").fetchall()[0][0])

    def delete(self, search_id: str) -> None:
        """Forget a search and its query image."""
        with self._database.write() as connection:
            connection.execute("DELETE FROM searches WHERE search_id = ?", [search_id])
