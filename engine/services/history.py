"""Past searches, which reopen without searching again."""

from engine.store.folder import Store
from engine.store.history import SearchSummary, SearchTable


class History:
    """The searches made in the dashboard."""

    def __init__(self, store: Store) -> None:
        self._table = SearchTable(store.database)

    def latest(self, count: int) -> list[SearchSummary]:
        """The last `count` searches, newest first."""
        return self._table.latest(count)
