"""The experiments that an archive has finished."""

import time
import uuid
from functools import lru_cache

from engine.errors import SlideScoutError
from engine.evaluation.trials import Measurement, Trial
from engine.store.folder import Store
from engine.store.runs import Figure, Run, RunKind, RunTables, TrialRow

_RUNS_KEPT = 3


class Runs:
    """A run's figures stay as they were measured. Its trials go with any slide that they name."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tables = RunTables(store.database)
        self._trials_at = lru_cache(_RUNS_KEPT)(self._read_trials)

    def save(self, kind: RunKind, measured: Measurement) -> Run:
        """Record an experiment's outcome."""
        slides = self._store.catalog.snapshot().slides
        # A slide may have been removed while the experiment ran.
        trials = [t for t in measured.trials if all(name in slides for name in t.slide_ids)]
        run = Run(
            run_id=uuid.uuid4().hex[:8],
            kind=kind,
            finished_at=time.time(),
            title=measured.title,
            settings=measured.settings,
            notes=measured.notes,
            generated=any(slides[trial.query.slide_id].generated for trial in trials),
        )
        rows = [TrialRow(trial.method, trial.slide_ids, trial.to_json()) for trial in trials]
        self._tables.add(run, measured.figures, rows)
        return run

    def latest(self, kind: RunKind | None = None) -> list[Run]:
        """The runs of one kind, or of all, newest first."""
        return [run for run in self._tables.runs() if kind in (None, run.kind)]

    def get(self, run_id: str) -> Run:
        """The run of that id, or an error for the user."""
        for run in self.latest():
            if run.run_id == run_id:
                return run
        raise SlideScoutError(f"The archive has no run {run_id!r}. `slidescout runs` lists them.")

    def figures(self, run: Run) -> list[Figure]:
        """A run's result table."""
        return self._tables.figures(run.run_id)

    def trials(self, run: Run) -> tuple[Trial, ...]:
        """What the figures were computed from."""
        return self._trials_at(run.run_id, self._store.database.revision())

    def delete(self, run: Run) -> None:
        """Forget a run."""
        self._tables.delete(run.run_id)

    def _read_trials(self, run_id: str, revision: str) -> tuple[Trial, ...]:
        return tuple(map(Trial.from_json, self._tables.trials(run_id)))
