"""What an experiment records: one trial for each method and query."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.exchange.tcga import site_of_project
from engine.geometry import Region
from engine.records.slides import SlideRecord
from engine.store.runs import Figure
from engine.wording import UNKNOWN_PATIENTS

NO_SITE = "No site"
NO_LABEL = "No label"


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
        values = json.loads(text)
        values["query"] = _place(values["query"])
        for name in ("hits", "others"):
            values[name] = tuple(map(_place, values[name]))
        return cls(**values)


@dataclass(frozen=True)
class Measurement:
    """An experiment's outcome. `settings` holds what was asked for, with defaults resolved.

    Only the trials may name a slide, a patient or a label: they alone go when a slide is removed.
    `slides` is the catalog as the experiment saw it, and `costs` are figures that are of no query.
    """

    title: str
    settings: Mapping[str, Any]
    trials: Sequence[Trial]
    notes: Sequence[str]
    slides: Mapping[str, SlideRecord]
    costs: Sequence[Figure] = ()


def patients_numbered(trials: Sequence[Trial]) -> list[Trial]:
    """The trials with numbers for patients, who may be moved to another slide and then removed."""
    patients = sorted({trial.patient for trial in trials})
    numbers = {patient: f"{number:09}" for number, patient in enumerate(patients)}
    return [replace(trial, patient=numbers[trial.patient]) for trial in trials]


def answered_by_all(trials: Sequence[Trial], methods: int) -> list[Trial]:
    """The trials of queries that each method still has one for, so that methods compare fairly."""
    answers = Counter(query for query, _ in {(trial.query, trial.method) for trial in trials})
    return [trial for trial in trials if answers[trial.query] == methods]


def site_of(slide: SlideRecord) -> str:
    """The slide's anatomical site, which a TCGA project code implies."""
    code = slide.value("project") or slide.label or ""
    return slide.site or site_of_project(code) or NO_SITE


def patient_notes(slides: Iterable[SlideRecord]) -> list[str]:
    """A warning if any of those slides has no patient."""
    return [] if all(slide.patient for slide in slides) else [UNKNOWN_PATIENTS]


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else vars(value)


def _place(values: Mapping[str, Any]) -> Place:
    region = values["region"] and Region(**values["region"])
    return Place(values["slide_id"], values["label"], region)
