"""What an experiment records: one trial for each method and query."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.exchange.tcga import site_of_project
from engine.records.runs import NO_SITE, Figure, Trial
from engine.records.slides import SlideRecord
from engine.wording import UNKNOWN_PATIENTS


@dataclass(frozen=True)
class UnsavedRun:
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
