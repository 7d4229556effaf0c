"""Finished experiments: their settings and trials. Only a trial may name a slide or a label."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.records.runs import Figure, Run
from engine.records.slides import SlideRecord
from engine.store.database import Database
from engine.store.rows import insert_rows
from engine.store.slide_rows import still_here


@dataclass(frozen=True)
class TrialRow:
    """One trial as JSON. It is deleted when any of `slide_ids` leaves the archive."""

    method: str
    slide_ids: list[str]
    content: str


@dataclass(frozen=True)
class Tally:
    """How many `methods` a run put how many `queries` to, and how many trials are `stored` now."""

    methods: int
    queries: int
    stored: int

    @property
    def is_whole(self) -> bool:
        """Whether no trial has gone."""
        return self.stored == self.methods * self.queries


class RunTables:
    """A run is written whole, once. `run_figures` holds only what its trials cannot tell."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        run: Run,
        costs: Sequence[Figure],
        trials: Sequence[TrialRow],
        slides: Mapping[str, SlideRecord],
    ) -> None:
        """Record a run, less the trials that name one of its `slides` that has gone since."""
        owner = {"run_id": run.run_id}
        described = vars(run) | {"settings": json.dumps(run.settings)}
        del described["lost"]
        asked = [
            Figure(method, "overall", "All", "asked", float(count), queries=count)
            for method, count in Counter(row.method for row in trials).items()
        ]
        with self._database.write(revises=False) as connection:
            here = still_here(connection, slides)
            kept = [row for row in trials if here.issuperset(row.slide_ids)]
            insert_rows(connection, "runs", [described])
            insert_rows(connection, "run_figures", [owner | vars(row) for row in (*asked, *costs)])
            insert_rows(connection, "run_trials", [owner | vars(row) for row in kept])

    def runs(self) -> list[Run]:
        """Every run, newest first."""
        with self._database.read() as connection:
            rows = connection.execute("SELECT * FROM runs ORDER BY finished_at DESC").fetchall()
        return [
            Run(run_id, kind, finished_at, title, json.loads(settings), notes, generated)
            for run_id, kind, finished_at, title, settings, notes, generated in rows
        ]

    def tallies(self) -> dict[str, Tally]:
        """Every run's tally, by its id."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT run_id, count(DISTINCT method), max(queries), "
                "(SELECT count(*) FROM run_trials t WHERE t.run_id = f.run_id) "
                "FROM run_figures f GROUP BY run_id"
            ).fetchall()
        return {run_id: Tally(*counts) for run_id, *counts in rows}

    def costs(self, run_id: str) -> list[Figure]:
        """The figures that are of no query, in the order written."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT * EXCLUDE run_id FROM run_figures WHERE run_id = ? AND queries = 0 "
                "ORDER BY rowid",
                [run_id],
            ).fetchall()
        return [Figure(*row) for row in rows]

    def trials(self, run_id: str) -> list[str]:
        """The content of a run's trials, in the order written."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT content FROM run_trials WHERE run_id = ? ORDER BY rowid", [run_id]
            ).fetchall()
        return [content for (content,) in rows]

    def delete(self, run_id: str) -> None:
        """Forget a run."""
        with self._database.write(revises=False) as connection:
            for table in ("runs", "run_figures", "run_trials"):
                connection.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
