"""What an experiment measured: its trials, its figures, and their form as tables."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from engine.geometry import Region

CUTOFFS = (1, 3, 5)
HITS = max(CUTOFFS)
TISSUE_CUTOFFS = (1, 5, 10)
TISSUE_HITS = max(TISSUE_CUTOFFS)
WEAK_RIGHT = "weak_right"
"""The share of a query's right hits that are marked weak."""
TOP_SCORE = 10
"""A rater scores similarity from 0 to this."""
ROUNDS = 1000
"""Of a bootstrap."""

OVERALL = "overall"
SPLITS = (OVERALL, "site", "subtype")
EMPTIED = "Every query of this run named a slide that has since been removed. Start a new run."
NO_SITE = "No site"
NO_LABEL = "No label"

RunKind = Literal["regions", "tissue", "slides", "calibration", "sweep"]


@dataclass(frozen=True)
class Run:
    """One experiment. It is `generated` if any slide that it queried shows no real tissue.

    `lost` counts the queries that have gone with removed slides.
    """

    run_id: str
    kind: RunKind
    finished_at: float
    title: str
    settings: Mapping[str, Any]
    notes: Sequence[str]
    generated: bool
    lost: int = 0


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
class Place:
    """A slide, or a `region` of it, with the label it had at the time."""

    slide_id: str
    label: str | None
    region: Region | None = None


@dataclass(frozen=True)
class Trial:
    """One method's answer to one query. `others` are its hits among other patients.

    A calibration sample is a trial with no hits, at a `scale` in µm/px.
    """

    method: str
    query: Place
    patient: str
    site: str
    scores: Mapping[str, float]
    hits: tuple[Place, ...] = ()
    others: tuple[Place, ...] = ()
    scale: float | None = None

    @property
    def slide_ids(self) -> list[str]:
        """Every slide that the trial names."""
        return sorted({place.slide_id for place in (self.query, *self.hits, *self.others)})

    def subset(self, split_by: str) -> str:
        """Which part of a result table the trial counts in."""
        if split_by == "scale":
            return f"{self.scale:g} µm/px"
        return {"site": self.site, "subtype": self.query.label or NO_LABEL}.get(split_by, "All")

    def to_json(self) -> str:
        """The trial as stored."""
        return json.dumps(self, default=_plain, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> "Trial":
        """Read what `to_json` wrote."""
        return msgspec.json.decode(text, type=cls, strict=False)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else vars(value)


def majority(labels: Sequence[str | None]) -> str | None:
    """The commonest label of a ranked list. A tie goes to the one that is ranked first."""
    counts = Counter(label for label in labels if label)
    return counts.most_common(1)[0][0] if counts else None


def worst_first(trials: Iterable[Trial], metric: str) -> list[Trial]:
    """The trials that have this metric. Only time and weak hits are worse when larger."""
    scored = (trial for trial in trials if metric in trial.scores)
    worse_when_larger = metric in ("mTPQ", WEAK_RIGHT)
    return sorted(scored, key=lambda trial: trial.scores[metric], reverse=worse_when_larger)


def result_rows(figures: Iterable[Figure]) -> list[dict[str, Any]]:
    """The result table for export: a row for each method and subset, a column for each metric."""
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for figure in figures:
        named = {"method": figure.method, "split_by": figure.split_by, "subset": figure.subset}
        counted = {"queries": figure.queries, "patients": figure.patients}
        row = rows.setdefault(tuple(named.values()), named | counted)
        row[figure.metric] = figure.value
        if figure.low is not None:
            row |= {f"{figure.metric}_low": figure.low, f"{figure.metric}_high": figure.high}
    return list(rows.values())


def run_rows(run: Run, figures: Iterable[Figure]) -> list[dict[str, Any]]:
    """A run's result table for export, with each row marked as that run's."""
    return [
        row | {"run_id": run.run_id, "generated": run.generated} for row in result_rows(figures)
    ]


def trial_rows(trials: Iterable[Trial]) -> list[dict[str, Any]]:
    """Trials for export, one a row."""
    rows = []
    for trial in trials:
        query = trial.query
        row = {"method": trial.method, "slide_id": query.slide_id, "site": trial.site}
        extras = {"mpp": trial.scale, "hits": [hit.slide_id for hit in trial.hits]}
        rows.append(
            {**row, "label": query.label, **(vars(query.region) if query.region else {})}
            | dict(trial.scores)
            | {name: value for name, value in extras.items() if value}
        )
    return rows


def figures_of(figures: Sequence[Figure], split_by: str, metric: str) -> list[Figure]:
    """One metric's figures, over the subsets of one split."""
    return [f for f in figures if (f.split_by, f.metric) == (split_by, metric)]
