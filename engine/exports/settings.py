"""The settings that made a list, in words that single out no patient unless asked to."""

from collections.abc import Iterator, Sequence

from engine.conditions import in_words, is_comparison
from engine.exchange.headers import column_name
from engine.exports.captioning import Captioner
from engine.naming import folded
from engine.records.lists import HitList
from engine.records.regions import SlideFilter, SlideRegion

_FEWEST_PATIENTS = 5
"""A value that fewer patients share, such as an accession number, may tell who they are."""


def settings_of(found: HitList, captioner: Captioner) -> list[tuple[str, str]]:
    """Pairs of a setting and its value, for those that were used."""
    return [(name, value) for name, value in _settings(found, captioner) if value]


def _settings(found: HitList, captioner: Captioner) -> Iterator[tuple[str, str]]:
    chosen = captioner.snapshot.sets.get(found.embedding_set or "")
    if chosen and captioner.identify:
        yield "Set", chosen.name
    elif chosen:
        # A set's own name may hold that of a weights file.
        yield "Method", f"{chosen.method}, with {captioner.showable(chosen.encoder)}"
    if (options := found.options) is None:
        return
    yield "Hits asked for", f"{options.k:,}"
    yield "Stated scale", f"{options.mpp:g} µm per pixel" if options.mpp else ""
    yield from _filters(options.only, captioner)
    yield "At most for a patient", str(options.per_patient or "")
    yield "Similar with respect to", _spoken(options.by) if options.by else ""
    yield "Examples", _examples(options.like, found.pictured.count(True), captioner)
    yield "Counter-examples", _examples(options.unlike, found.pictured.count(False), captioner)


def _filters(only: SlideFilter, captioner: Captioner) -> Iterator[tuple[str, str]]:
    for typed, values in only.wanted:
        column = column_name(typed)
        shown = captioner.identify or all(_is_common(column, value, captioner) for value in values)
        shown = shown or all(map(is_comparison, values))
        told = in_words([*map(captioner.showable, values)]) if shown else f"{len(values)} chosen"
        yield f"Only this {_spoken(column)}", told
    if only.in_slide:
        yield "Only this slide", only.in_slide if captioner.identify else "1 chosen"
    if left_out := only.left_out:
        yield "Patients left out", ", ".join(left_out) if captioner.identify else str(len(left_out))


def _is_common(column: str, value: str, captioner: Captioner) -> bool:
    if column in ("label", "site"):
        return True
    slides = captioner.snapshot.slides.values()
    patients = {folded(s.patient) for s in slides if folded(s.value(column)) == folded(value)}
    return len(patients - {""}) >= _FEWEST_PATIENTS


def _examples(regions: Sequence[SlideRegion], images: int, captioner: Captioner) -> str:
    if captioner.identify and regions:
        return "; ".join([*(one.id for one in regions), *[f"images: {images}"] * bool(images)])
    return str(len(regions) + images or "")


def _spoken(column: str) -> str:
    return "diagnosis" if column == "label" else column.replace("_", " ")
