"""Finished experiments: their settings, result tables and trials."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from engine.store.database import Database
from engine.store.rows import insert_rows

RunKind = Literal["regions", "slides", "calibration", "sweep"]


@dataclass(frozen=True)
class Run:
    """One experiment. It is `generated` if any slide that it queried shows no real tissue."""

    run_id: str
    kind: RunKind
    finished_at: float
    title: str
    settings: Mapping[str, Any]
    notes: Sequence[str]
    generated: bool


@dataclass(frozen=True)
class Figure:
    """One metric of one method over a `subset` of queries, with its 95% interval if it has one.

    `split_by` says what kind of subset it is: overall, site, subtype or scale.
    """

    method: str
    split_by: str
    subset: str
    metric: str
    value: float
    low: float | None = None
    high: float | None = None
    queries: int = 0
    patients: int = 0


@dataclass(frozen=True)
class TrialRow:
    """One trial as JSON. It is deleted when any of `slide_ids` leaves the archive."""

    method: str
    slide_ids: list[str]
    content: str


class RunTables:
    """A run is written whole, once, and never changed."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: Run, figures: Sequence[Figure], trials: Sequence[TrialRow]) -> None:
        """Record a run."""
        owner = {"run_id": run.run_id}
        with self._database.write(revises=False) as connection:
            insert_rows(connection, "runs", [vars(run) | {"settings": json.dumps(run.settings)}])
            insert_rows(connection, "run_figures", [owner | vars(row) for row in figures])
            insert_rows(connection, "run_trials", [owner | vars(row) for row in trials])

    def runs(self) -> list[Run]:
        """Every run, newest first."""
        with self._database.read() as connection:
            rows = connection.execute("SELECT * FROM runs ORDER BY finished_at DESC").fetchall()
        return [
            Run(run_id, kind, finished_at, title, json.loads(settings), notes, generated)
            for run_id, kind, finished_at, title, settings, notes, generated in rows
        ]

    def figures(self, run_id: str) -> list[Figure]:
        """A run's result table, in the order written."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT * EXCLUDE run_id FROM run_figures WHERE run_id = ? ORDER BY rowid", [run_id]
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
