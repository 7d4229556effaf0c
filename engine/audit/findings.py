"""From what an audit stored, and the labels as they stand now, to findings in words."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import get_args

from engine.exchange.tcga import parse_barcode
from engine.learning.labels import label_key, stated
from engine.learning.splits import stated_side
from engine.naming import folded
from engine.records.audits import AuditFinding, Evidence, FindingKind, Outlier, Twins
from engine.records.slides import SlideRecord
from engine.store.audits import StoredAudit
from engine.wording import some_of

_KINDS = get_args(FindingKind)


def findings_of(
    stored: StoredAudit, slides: Mapping[str, SlideRecord], target: str
) -> list[AuditFinding]:
    """Every finding, the gravest kind first. `target` is the column that the model predicts."""
    columns = tuple(dict.fromkeys(("patient", "label", target)))
    found = [*_divided_patients(slides.values())]
    for twins in stored.twins:
        if all(name in slides for name in twins.slides):
            found += _of_twins(twins, [slides[name] for name in twins.slides], columns)
    for slide in slides.values():
        if slide.provenance.copies or slide.provenance.conflicts:
            found += _of_file(slide, columns)
    found += _of_outliers(stored.outliers, slides)
    found.sort(key=lambda finding: (_KINDS.index(finding.kind), finding.slides))
    return [replace(one, state=stored.decisions.get(one.id, "open")) for one in found]


def _of_twins(
    twins: Twins, pair: Sequence[SlideRecord], columns: Sequence[str]
) -> Iterator[AuditFinding]:
    evidence: Evidence = "pixels" if twins.regions else "features"
    opening = " and ".join(twins.slides) + (
        " show the same tissue" if twins.regions else " have the same features"
    )

    def finding(kind: FindingKind, words: str, faulty: Sequence[str] = ()) -> AuditFinding:
        values = {column: [slide.value(column) or "" for slide in pair] for column in faulty}
        plain = _finding(kind, twins.slides, f"{opening}{words}.", evidence, values)
        return replace(plain, **vars(twins))

    yield finding("same_tissue", _extent(twins))
    keys = {column: {label_key(slide, column) for slide in pair} for column in columns}
    if faulty := [column for column in columns if len(keys[column] - {""}) == 2]:
        told = (f"{column} {_either(s.value(column) for s in pair)}" for column in faulty)
        yield finding("label_conflict", f", but differ in {', and in '.join(told)}", faulty)
    # Training takes a labelled slide with no split, unless its patient is held out.
    apart = pair[0].patient_key != pair[1].patient_key
    sides = {stated_side(s) or ("train" if apart and stated(s, columns[-1]) else "") for s in pair}
    if len(sides - {""}) == 2:
        splits = [stated(slide, "split") for slide in pair]
        words = f"differ in split {_either(splits)}"
        if not all(splits):
            named = splits[0] or splits[1]
            words = f"one is in {named!r}, and the other has no split and is trained on"
        yield finding("split_leak", f", but {words}", ["split"])


def _extent(twins: Twins) -> str:
    if not twins.regions:
        return "" if twins.overlap == 1 else f" in {twins.overlap:.0%} of the smaller's patches"
    first, second = twins.regions
    turn = abs(round(second.angle))
    zoom = max(first.width, second.width) / min(first.width, second.width)
    facts = (
        f"they overlap by {twins.overlap:.0%}",
        f"turned by {turn}°" if turn else "",
        "mirrored" if second.mirrored else "",
        f"one at {zoom:.1f} times the other's resolution" if zoom >= 1.05 else "",
    )
    return f": {', '.join(filter(None, facts))}"


def _of_file(slide: SlideRecord, columns: Sequence[str]) -> Iterator[AuditFinding]:
    """Files of equal content are one slide, whose record keeps what was said of each."""
    names, trace = (slide.slide_id,), slide.provenance
    if trace.copies:
        paths = some_of([slide.path, *trace.copies])
        message = f"{slide.slide_id} is one file in {len(trace.copies) + 1} places: {paths}."
        yield _finding("same_tissue", names, message, "file", {}, sorted(trace.copies))
    kinds: dict[FindingKind, Sequence[str]] = {"label_conflict": columns, "split_leak": ["split"]}
    for kind, wanted in kinds.items():
        values = {column: said for column in wanted if (said := _disputed(slide, column))}
        if values:
            told = (f"{column} {_either(said)}" for column, said in values.items())
            message = (
                f"{slide.slide_id} is one file, listed under more than one {', and '.join(told)}."
            )
            yield _finding(kind, names, message, "file", values)


def _disputed(slide: SlideRecord, column: str) -> Sequence[str]:
    """The values that one file has been given. An empty one was replaced, and is not kept."""
    trace = slide.provenance
    if column in trace.conflicts or trace.settled.get(column) == "edit" or not trace.copies:
        return trace.conflicts.get(column, ())
    if column == "patient":
        barcodes = filter(None, map(parse_barcode, (slide.path, *trace.copies)))
        if len(patients := sorted({barcode.patient for barcode in barcodes})) > 1:
            return patients
    # A copy that comes in a later batch brings a row of its own, which replaces the first.
    replaced = column in trace.earlier and column not in trace.settled
    return (slide.value(column) or "", "") if replaced else ()


def _divided_patients(slides: Iterable[SlideRecord]) -> Iterator[AuditFinding]:
    patients: defaultdict[str, list[SlideRecord]] = defaultdict(list)
    for slide in slides:
        if slide.patient and stated_side(slide):
            patients[slide.patient_key].append(slide)
    for own in patients.values():
        splits = {stated_side(slide): slide.columns["split"] for slide in own}
        if len(splits) > 1:
            names, values = tuple(slide.slide_id for slide in own), sorted(splits.values())
            message = (
                f"Patient {own[0].patient} has slides in more than one split {_either(values)}: "
                f"{some_of(names)}."
            )
            yield _finding("split_leak", names, message, "labels", {"split": values}, ["patient"])


def _of_outliers(
    outliers: Sequence[Outlier], slides: Mapping[str, SlideRecord]
) -> Iterator[AuditFinding]:
    """Those that still have the label which was judged."""
    named = {outlier.slide_id for outlier in outliers}
    usual = {
        (column, label_key(slide, column)): slide.slide_id
        for column in {outlier.column for outlier in outliers}
        for slide in sorted(slides.values(), key=lambda slide: slide.has_pixels)
        if slide.slide_id not in named
    }
    for name, column, label, resembles in map(astuple, outliers):
        if name in slides and label_key(slides[name], column) == folded(label):
            message = (
                f"{name} is unlike the other slides with the {column} {label!r}, "
                f"and more like those with {resembles!r}."
            )
            finding = _finding("outlier", (name,), message, "looks", {column: [label]})
            examples = (usual.get((column, folded(value))) for value in (label, resembles))
            yield replace(finding, examples=tuple(filter(None, examples)))


def _either(values: Iterable[str | None]) -> str:
    return f"({' and '.join(repr(value) if value else 'an earlier one' for value in values)})"


def _finding(
    kind: FindingKind,
    slides: tuple[str, ...],
    message: str,
    evidence: Evidence,
    values: Mapping[str, Sequence[str]],
    more: Sequence[str] = (),
) -> AuditFinding:
    """The id follows from the facts, so a decision does not hide a new fault of the same slides."""
    facts = kind, slides, {column: list(map(folded, own)) for column, own in values.items()}, more
    name = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]
    return AuditFinding(name, kind, slides, message, evidence, tuple(values))
