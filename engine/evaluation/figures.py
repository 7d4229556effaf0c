"""From trials to a result table, with intervals from a bootstrap over patients."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from engine.arrays import Array
from engine.records.runs import OVERALL, ROUNDS, SPLITS, Figure, Trial


def summarise(trials: Sequence[Trial], seed: int, splits: Sequence[str] = SPLITS) -> list[Figure]:
    """The mean of every metric, for each method, in each subset of each split."""
    return [
        figure
        for (method, split_by, subset), members in subsets(trials, splits).items()
        for figure in _figures(method, split_by, subset, members, seed)
    ]


def subsets(
    trials: Sequence[Trial], splits: Sequence[str]
) -> dict[tuple[str, str, str], list[Trial]]:
    """Trials by method, split and subset, in the order of a result table."""
    grouped = defaultdict(list)
    for split_by in splits:
        for trial in sorted(trials, key=lambda trial: trial.subset(split_by)):
            grouped[trial.method, split_by, trial.subset(split_by)].append(trial)
    return grouped


def paired_difference(
    first: Sequence[Trial], second: Sequence[Trial], metric: str, seed: int
) -> Figure | None:
    """`first` less `second`, over the queries that both scored, if there are any."""
    scored = {trial.query: trial.scores[metric] for trial in second if metric in trial.scores}
    differences = [
        replace(trial, scores={metric: trial.scores[metric] - scored[trial.query]})
        for trial in first
        if metric in trial.scores and trial.query in scored
    ]
    return summarise(differences, seed, [OVERALL])[0] if differences else None


@lru_cache(1)  # One subset's methods come in a row, and share their draws.
def times_drawn(patients: int, seed: int) -> Array:
    """How often each round of a bootstrap (rows) draws each patient."""
    draws = np.random.default_rng(seed).multinomial(patients, [1 / patients] * patients, ROUNDS)
    return draws.astype(float)


def _figures(
    method: str, split_by: str, subset: str, trials: Sequence[Trial], seed: int
) -> list[Figure]:
    metrics = list(dict.fromkeys(metric for trial in trials for metric in trial.scores))
    values = np.array([[trial.scores.get(name, np.nan) for name in metrics] for trial in trials])
    patients, owners = np.unique([trial.patient for trial in trials], return_inverse=True)
    sums, counts = np.zeros((2, len(patients), len(metrics)))
    np.add.at(sums, owners, np.nan_to_num(values))
    np.add.at(counts, owners, ~np.isnan(values))
    weights = times_drawn(len(patients), seed)
    drawn = weights @ counts
    # A round may draw no patient for whom a metric is defined.
    means = weights @ sums / np.where(drawn > 0, drawn, np.nan)
    low, high = np.nanpercentile(means, [2.5, 97.5], axis=0)
    figures = []
    for column, metric in enumerate(metrics):
        queries, people = int(counts[:, column].sum()), int(np.count_nonzero(counts[:, column]))
        mean = float(sums[:, column].sum() / queries)
        # One patient, drawn again and again, would pass for certainty.
        least, most = (float(low[column]), float(high[column])) if people > 1 else (None, None)
        figures.append(Figure(method, split_by, subset, metric, mean, least, most, queries, people))
    return figures
