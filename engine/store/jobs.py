"""The record of long work, through which a worker and those watching it talk."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from engine.records.jobs import Job, JobState
from engine.store.database import Database
from engine.store.rows import insert_rows

_ACTIVE = "state IN ('queued', 'running')"


class JobTable:
    """A job that has ended never changes again, whoever reports on it late."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, job: Job) -> None:
        """Record a new job."""
        with self._database.write(revises=False) as connection:
            insert_rows(connection, "jobs", [asdict(job)])

    def latest(self, count: int) -> list[Job]:
        """Every active job and the last `count` others, newest first."""
        with self._database.read() as connection:
            rows = connection.execute(
                f"SELECT * FROM jobs WHERE {_ACTIVE} UNION ALL "
                f"(SELECT * FROM jobs WHERE NOT {_ACTIVE} ORDER BY queued_at DESC LIMIT ?) "
                "ORDER BY queued_at DESC",
                [count],
            ).fetchall()
        return [_job(row) for row in rows]

    def get(self, job_id: str) -> Job | None:
        """The job of that id, if there is one."""
        with self._database.read() as connection:
            row = connection.execute("SELECT * FROM jobs WHERE job_id = ?", [job_id]).fetchone()
        return _job(row) if row else None

    def begin(self, job_id: str) -> None:
        """Mark a queued job as running."""
        self._update(job_id, state="running", started_at=time.time())

    def report(self, job_id: str, fraction: float, message: str) -> bool:
        """Store a job's progress, and return whether it should go on."""
        job = self._update(job_id, fraction=fraction, message=message)
        return job is not None and not job.cancelling

    def ask_to_cancel(self, job_id: str) -> None:
        """Leave word for the worker to stop."""
        self._update(job_id, cancelling=True)

    def end(self, job_id: str, state: JobState, message: str, notes: tuple[str, ...] = ()) -> None:
        """Record how a job ended."""
        # Finished work is not done again: it would undo what the user has changed since.
        spent = {"arguments": ""} if state == "done" else {}
        ended = {"state": state, "message": message, "notes": [*notes], "finished_at": time.time()}
        self._update(job_id, **ended, **spent)

    def retire(self, needs: Sequence[str]) -> None:
        """Rule out running again the ended jobs whose id or arguments hold any of those."""
        with self._database.write(revises=False) as connection:
            connection.execute(
                f"UPDATE jobs SET arguments = '' WHERE NOT {_ACTIVE} AND EXISTS "
                "(FROM unnest(?::VARCHAR[]) t(need) WHERE contains(job_id || arguments, need))",
                [needs],
            )

    def _update(self, job_id: str, **values: Any) -> Job | None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        with self._database.write(revises=False) as connection:
            row = connection.execute(
                f"UPDATE jobs SET {assignments} WHERE job_id = ? AND {_ACTIVE} RETURNING *",
                [*values.values(), job_id],
            ).fetchone()
        return _job(row) if row else None


def _job(row: tuple[Any, ...]) -> Job:
    job = Job(*row)
    return replace(job, notes=tuple(job.notes))
