"""Ranking the bank for one query, and saying what the user should know about the answer."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from engine.arrays import Array
from engine.cases.labels import UNSURE_BELOW, LabelSpace, Prediction
from engine.cases.novelty import is_unusual
from engine.cases.ranking import Bank, Filter, Query
from engine.cases.results import CaseHit, CaseResult
from engine.errors import SlideScoutError
from engine.ingest.labels import with_labels
from engine.limits import check_hit_count
from engine.records import SlideLabels, SlideRecord, labels_in
from engine.services.slide_search.banks import OpenBank
from engine.services.slide_search.queries import Subject
from engine.wording import folded


@dataclass(frozen=True)
class Question:
    """What is asked of the bank. `site` and `patient` override the query slide's own."""

    k: int
    filter: Filter
    same_site: bool
    site: str | None
    patient: str | None
    label: str | None
    include_own_patient: bool

    def __post_init__(self) -> None:
        check_hit_count(self.k)
        if self.filter not in get_args(Filter):
            raise SlideScoutError(
                f"There is no filter {self.filter!r}. Choose auto, none, sr or ci."
            )
        if self.label and self.filter != "ci":
            raise SlideScoutError("Only the ci filter takes a label. Add --filter ci.")


def check_answerable(name: str, question: Question, bank: Bank, slide: SlideRecord) -> None:
    """Refuse a filter that lacks its model or its label."""
    if question.filter == "sr":
        bank.labels_for("sr")
    elif question.filter == "ci":
        _with_known_label(name, slide, question.label, bank.labels_for("ci"))


def answer(name: str, subject: Subject, question: Question, started: float) -> CaseResult:
    """Rank and predict. `started` is the `perf_counter` at which the query came in."""
    opened, bank = subject.opened, subject.opened.bank
    slide = with_labels(subject.query.slide, SlideLabels(question.patient, question.site))
    if question.filter == "ci" and bank.labels:
        slide = _with_known_label(name, slide, question.label, bank.labels)
    query = Query(slide, subject.query.description)
    ranking = bank.rank(query, question.k, question.filter, _allowed(subject, slide, question))
    probabilities = bank.probabilities_of(query)
    prediction = bank.labels.prediction(probabilities) if bank.labels else None
    classes = bank.labels.classes if bank.labels else ()
    unusual = is_unusual(bank, subject.query)
    return CaseResult(
        query=name,
        slide_id=slide.slide_id or None,
        embedding_set=opened.embedding_set.name,
        target=opened.target,
        predicted_label=prediction.label if prediction else None,
        confidence=prediction.confidence if prediction else None,
        probabilities={c: p for c, p in zip(classes, probabilities.tolist(), strict=True) if p},
        unsure=bool(prediction and prediction.confidence < UNSURE_BELOW),
        unusual=unusual,
        joined=subject.joined,
        trained_on=bool(opened.summary and slide.slide_id in opened.summary.trained_on),
        hits=tuple(map(_hit, [opened] * len(ranking.rows), ranking.rows, ranking.scores)),
        notes=(
            *subject.notes,
            *_notes(opened, slide, question, prediction, unusual, len(ranking.rows)),
        ),
        seconds=time.perf_counter() - started,
    )


def _with_known_label(
    name: str, slide: SlideRecord, given: str | None, labels: LabelSpace
) -> SlideRecord:
    wanted = given or slide.value(labels.target)
    matches = [label for label in labels.classes if folded(label) == folded(wanted)]
    if not matches:
        raise SlideScoutError(
            f"{name}: the ci filter needs the query's true label. "
            f"Give --label, as one of: {', '.join(labels.classes)}."
        )
    exact = wanted if wanted in matches else matches[0]
    return with_labels(slide, labels_in(labels.target, exact))


def _allowed(subject: Subject, slide: SlideRecord, question: Question) -> Array:
    bank = subject.opened.bank
    allowed = bank.other_patients(slide) & bank.other_patients(subject.query.slide)
    allowed |= question.include_own_patient
    if subject.row is not None:
        allowed[subject.row] = False
    if slide.site and (question.same_site or question.site):
        allowed &= bank.sharing("site", slide.site)
    return allowed


def _hit(opened: OpenBank, row: int, score: float) -> CaseHit:
    slide, prediction = opened.bank.slides[row], opened.bank.prediction(row)
    return CaseHit(
        slide_id=slide.slide_id,
        score=float(score),
        label=slide.value(opened.target),
        predicted_label=prediction.label if prediction else None,
        confidence=prediction.confidence if prediction else None,
        patient=slide.patient,
        site=slide.site,
        hospital=slide.hospital,
    )


def _notes(
    opened: OpenBank,
    slide: SlideRecord,
    question: Question,
    prediction: Prediction | None,
    unusual: bool,
    found: int,
) -> Iterator[str]:
    labels = opened.bank.labels
    if labels is None:
        yield "No model is trained, so slides are compared by the mean of their patches."
    elif labels.allowed([slide]).sum() == 1:
        yield f"The model knows one label at the site {slide.site!r}, so the site alone decided."
    if unusual:
        yield "This slide is unlike anything in the bank: trust neither its label nor its hits."
    if question.filter == "sr" and prediction and prediction.confidence < UNSURE_BELOW:
        yield "The prediction is unsure, so sr may hide the right cases; auto keeps them."
    if question.filter == "ci":
        yield "The ci filter is an oracle: it was told the query's label."
    if question.same_site and not slide.site:
        yield "The query has no site, so every site was searched."
    if not slide.patient and not question.include_own_patient:
        yield "The query's patient is unknown, so other patients could only mean other slides."
    if not found:
        yield "No slide in the bank passes the filters."
    if question.site and not opened.bank.sharing("site", question.site).any():
        sites = sorted({other.site for other in opened.bank.slides if other.site})
        yield f"No slide is of the site {question.site!r}. Sites: {', '.join(sites) or 'none'}."
