"""A concept's version, and whether a measurement still stands."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from engine.concepts.features import Features
from engine.concepts.maps import map_path
from engine.naming import short_digest
from engine.records.concepts import Example, Measurement
from engine.records.slides import SlideRecord
from engine.store.concepts import ConceptRow
from engine.store.measurements import MeasurementRow


def version_of(concept: ConceptRow, slides: Mapping[str, SlideRecord]) -> str:
    """The same examples give the same version, so undoing a change brings its measurements back."""
    here = (one for one in concept.examples if one.place is None or one.place.slide_id in slides)
    examples = in_order(here)
    told = [
        (one.example_id, one.verdict, (one.place and slides[one.place.slide_id].mpp) or 0, patient)
        for one, patient in zip(examples, patients_of(examples, slides), strict=True)
    ]
    return short_digest(repr((told, concept.threshold)).encode())[:8]


def in_order(examples: Iterable[Example]) -> list[Example]:
    """Slide by slide, whenever each was given."""
    return sorted(
        examples, key=lambda one: (one.place.slide_id if one.place else "", one.example_id)
    )


def patients_of(examples: Sequence[Example], slides: Mapping[str, SlideRecord]) -> list[str]:
    """Numbered as they come: a model rests on which examples share a patient, and on no name."""
    numbers: dict[str, str] = {}
    # Pictures of unknown origin may all be of one patient.
    keys = (slides[e.place.slide_id].patient_key if e.place else str(e.donor) for e in examples)
    return [numbers.setdefault(key, f"{len(numbers):06}") for key in keys]


def basis_of(features: Features, slide_id: str) -> str:
    """All that a slide's measurements rest on, beside the concepts themselves."""
    searched = features.searched
    member = searched.snapshot.members[searched.embedding_set.name].get(slide_id)
    slide = searched.snapshot.slides.get(slide_id)
    # A slide that gains its pixels keeps its vectors, but its tissue is then seen.
    state = slide and (slide.mpp, slide.has_pixels)
    return short_digest(repr((features.recipe, member and member.key, state)).encode())


def stands(row: MeasurementRow, features: Features, versions: Mapping[str, str]) -> bool:
    """Whether it is what measuring those versions together would give, and has its map."""
    same = (row.versions, row.basis) == (versions, basis_of(features, row.measurement.slide_id))
    return same and map_path(features.searched, row).exists()


def as_it_stands(
    row: MeasurementRow, features: Features, concepts: Mapping[str, tuple[str, str]]
) -> Measurement:
    """With today's names, and marked if out of date. `concepts` gives names and versions by id."""
    now = {key: concepts[key][1] for key in row.versions if key in concepts}
    current = stands(row, features, now)
    others = (concepts[key][0] for key in row.versions if key in concepts and key != row.concept_id)
    return replace(
        row.measurement,
        concept=concepts[row.concept_id][0],
        measured_with=tuple(sorted(others)),
        out_of_date=not current,
    )
