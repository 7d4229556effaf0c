"""The experiments that an archive has finished."""

import time
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from engine.errors import SlideScoutError
from engine.evaluation.alpha import alpha_figures
from engine.evaluation.figures import paired_difference, summarise
from engine.evaluation.trials import UnsavedRun, answered_by_all, patients_numbered
from engine.naming import folded
from engine.notes import Remedy
from engine.records.runs import EMPTIED, OVERALL, SPLITS, Figure, Run, RunKind, Trial, majority
from engine.store.folder import Store
from engine.store.runs import RunTables, Tally, TrialRow

_RUNS_KEPT = 3
_NO_ANSWER = "No hit"


class Runs:
    """A run's figures are computed from its trials, which go with any slide that they name."""

    def __init__(self, store: Store) -> None:
        self._tables = RunTables(store.database)
        # Trials are only ever deleted, so a run's tally says whether these are still true.
        self._trials_at = lru_cache(_RUNS_KEPT)(self._read_trials)
        self._figures_at = lru_cache(_RUNS_KEPT)(self._compute_figures)
        self._queries_left = lru_cache(None)(self._count_queries)

    def save(self, kind: RunKind, measured: UnsavedRun) -> Run:
        """Record an experiment's outcome."""
        trials, slides = patients_numbered(measured.trials), measured.slides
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
        self._tables.add(run, measured.costs, rows, slides)
        if not self.trials(run):
            self.delete(run)
            raise SlideScoutError(
                "Every query named a slide that was removed during the run. Run it again."
            )
        return self._as_it_stands(run, self._tables.tallies())

    def latest(self, kind: RunKind | None = None, *, emptied: bool = False) -> list[Run]:
        """The runs of one kind, or of all, newest first. `emptied` adds any with no query left."""
        runs = [run for run in self._tables.runs() if kind in (None, run.kind)]
        tallies = self._tables.tallies()
        return [
            self._as_it_stands(run, tallies)
            for run in runs
            if run.run_id in tallies
            and (emptied or self._queries_left(run.run_id, tallies[run.run_id]))
        ]

    def get(self, run_id: str) -> Run:
        """The run of that id, or an error for the user."""
        for run in self.latest(emptied=True):
            if run.run_id == run_id:
                return run
        raise SlideScoutError(f"The archive has no run {run_id!r}.", Remedy.LIST_RUNS)

    def figures(self, run: Run) -> list[Figure]:
        """A run's result table, which is empty if no query is left."""
        tally = self._tables.tallies().get(run.run_id)
        if tally is None:
            return []
        return list(self._figures_at(run.run_id, tally, run.kind, run.settings["seed"]))

    def trials(self, run: Run) -> tuple[Trial, ...]:
        """What the figures are computed from."""
        tally = self._tables.tallies().get(run.run_id)
        return self._trials_at(run.run_id, tally) if tally else ()

    def difference(self, metric: str, *sides: tuple[Run, str]) -> Figure | None:
        """One run and method less another, over the queries that both scored, if there are any."""
        first, second = ([t for t in self.trials(run) if t.method == name] for run, name in sides)
        return paired_difference(first, second, metric, sides[0][0].settings["seed"])

    def voting_trials(self, run: Run) -> list[Trial]:
        """The trials whose hits in other patients vote on the query's label."""
        return [t for t in self.trials(run) if run.kind == "slides" or "precision@1" in t.scores]

    def confusion(
        self, run: Run, method: str, site: str | None = None
    ) -> tuple[list[str], list[list[int]]]:
        """Labels, and for the queries of each, how often a method's hits voted for each."""
        trials = self.voting_trials(run)
        votes: Counter[tuple[str, str]] = Counter()
        for t in trials:
            if t.method == method and (site is None or folded(site) == folded(t.site)):
                hits = t.hits if run.kind == "slides" else t.others
                votes[str(t.query.label), majority([hit.label for hit in hits]) or _NO_ANSWER] += 1
        # By site, so that the labels that are confused lie together.
        known = [str(t.query.label) for t in sorted(trials, key=lambda t: (t.site, t.query.label))]
        used = {label for pair in votes for label in pair}
        labels = [label for label in dict.fromkeys([*known, *sorted(used)]) if label in used]
        return labels, [[votes[true, voted] for voted in labels] for true in labels]

    def delete(self, run: Run) -> None:
        """Forget a run."""
        self._tables.delete(run.run_id)

    def _as_it_stands(self, run: Run, tallies: Mapping[str, Tally]) -> Run:
        """The run, with what removals have taken from it in its title and its first note."""
        tally = tallies[run.run_id]
        if tally.is_whole:
            return run
        left = self._queries_left(run.run_id, tally)
        note = (
            f"Every figure is of the {left:,} of {tally.queries:,} queries that name no removed "
            "slide, in any method's answer. Those are no random sample: start a new run to measure "
            "the archive as it is. Counts in the other notes are of the whole run."
        )
        title = f"{run.title} ({left:,} of {tally.queries:,} left)"
        notes = [note, *run.notes] if left else [EMPTIED]
        return replace(run, title=title, notes=notes, lost=tally.queries - left)

    def _count_queries(self, run_id: str, tally: Tally) -> int:
        if tally.is_whole:
            return tally.queries
        return len(self._trials_at(run_id, tally)) // tally.methods

    def _read_trials(self, run_id: str, tally: Tally) -> tuple[Trial, ...]:
        trials = [Trial.from_json(content) for content in self._tables.trials(run_id)]
        return tuple(answered_by_all(trials, tally.methods))

    def _compute_figures(self, run_id: str, tally: Tally, kind: RunKind, seed: int) -> list[Figure]:
        trials = self._trials_at(run_id, tally)
        if not trials:
            return []
        if kind == "calibration":
            return alpha_figures(trials, seed)
        splits = [OVERALL] if kind == "sweep" else SPLITS
        return summarise(trials, seed, splits) + self._tables.costs(run_id)
