"""Ranking the bank for one query, and saying what the user should know about the answer."""

import time
from collections.abc import Iterator
from functools import partial

from engine.arrays import Array
from engine.cases.banks import OpenBank
from engine.cases.queries import Subject, as_asked
from engine.cases.ranking import Query
from engine.learning.labels import stated
from engine.records.cases import CaseHit, CaseOptions, CaseResult, Prediction, doubt_fields
from engine.records.slides import SlideRecord, spellings
from engine.sets.kinds import kind_of
from engine.sets.scales import guessed_scale_notes
from engine.sets.teachers import why_make_again
from engine.store.catalog import outdated_setting
from engine.wording import OUTDATED_MODEL


def answer(name: str, subject: Subject, options: CaseOptions, started: float) -> CaseResult:
    """Rank and predict. `started` is the `perf_counter` at which the query came in."""
    opened, bank = subject.opened, subject.opened.bank
    slide = as_asked(name, subject.query.slide, options, bank)
    query = Query(slide, subject.query.description)
    ranking = bank.rank(query, options.k, options.filter, _allowed(subject, slide, options))
    probabilities = bank.probabilities_of(query)
    # A slide of the bank is judged as its own patient's, so that it is judged alike everywhere.
    unusual = bank.is_unusual(query if subject.row is None else subject.query)
    prediction = None
    if bank.labels:
        prediction = Prediction(*bank.labels.likeliest(probabilities), bool(unusual))
    classes = bank.labels.classes if bank.labels else ()
    rows = ranking.rows.tolist()
    return CaseResult(
        query=name,
        slide_id=slide.slide_id or None,
        embedding_set=opened.embedding_set.name,
        target=opened.target,
        predicted_label=prediction.label if prediction else None,
        confidence=prediction.confidence if prediction else None,
        probabilities={c: p for c, p in zip(classes, probabilities.tolist(), strict=True) if p},
        unsure=bool(prediction and prediction.unsure),
        unusual=bool(unusual),
        joined=subject.joined,
        trained_on=bool(opened.summary and slide.slide_id in opened.summary.trained_on),
        hits=tuple(map(partial(_hit, opened), rows, ranking.scores, bank.predictions(rows))),
        notes=(
            *subject.notes,
            *_scale_notes(opened, [slide, *(bank.slides[row] for row in rows)]),
            *_notes(opened, slide, options, prediction, unusual, len(ranking.rows)),
        ),
        seconds=time.perf_counter() - started,
    )


def _scale_notes(opened: OpenBank, slides: list[SlideRecord]) -> tuple[str, ...]:
    return guessed_scale_notes(slides) if kind_of(opened.embedding_set).from_pixels else ()


def _allowed(subject: Subject, slide: SlideRecord, options: CaseOptions) -> Array:
    bank = subject.opened.bank
    allowed = bank.other_patients(slide) & bank.other_patients(subject.query.slide)
    allowed |= options.include_own_patient
    if subject.row is not None:
        allowed[subject.row] = False
    if slide.site and (options.same_site or options.site):
        allowed &= bank.sharing("site", slide.site)
    return allowed


def _hit(opened: OpenBank, row: int, score: float, prediction: Prediction | None) -> CaseHit:
    slide, (predicted_label, confidence) = opened.bank.slides[row], opened.bank.predicted(row)
    return CaseHit(
        slide_id=slide.slide_id,
        score=float(score),
        label=stated(slide, opened.target),
        predicted_label=predicted_label,
        confidence=confidence,
        patient=slide.patient,
        site=slide.site,
        hospital=slide.hospital,
        **doubt_fields(prediction),
    )


def _notes(
    opened: OpenBank,
    slide: SlideRecord,
    options: CaseOptions,
    prediction: Prediction | None,
    unusual: bool | None,
    found: int,
) -> Iterator[str]:
    labels = opened.bank.labels
    if labels is None:
        yield "No model is trained, so slides are compared by the mean of their patches."
    elif labels.allowed([slide]).sum() == 1:
        yield f"The model knows one label at the site {slide.site!r}, so the site alone decided."
    if reason := why_make_again(opened.snapshot, opened.embedding_set):
        yield reason
    elif outdated_setting(opened.embedding_set.name) in opened.snapshot.settings:
        yield OUTDATED_MODEL
    if unusual:
        yield "This slide is unlike the bank's known cases: trust neither its label nor its hits."
    elif unusual is None and found:
        yield "The bank has too few known patients to tell whether this slide is like them."
    if options.filter == "sr" and prediction and prediction.unsure:
        yield "The prediction is unsure, so sr may hide the right cases; auto keeps them."
    if options.filter == "ci":
        yield "The ci filter is an oracle: it was told the query's label."
    if options.same_site and not slide.site:
        yield "The query has no site, so every site was searched."
    if not slide.patient and not options.include_own_patient:
        yield "The query's patient is unknown, so other patients could only mean other slides."
    if not found:
        yield "No slide in the bank passes the filters."
    if options.site and not opened.bank.sharing("site", options.site).any():
        sites = sorted(spellings(other.site for other in opened.bank.slides).values())
        yield f"No slide is of the site {options.site!r}. Sites: {', '.join(sites) or 'none'}."
