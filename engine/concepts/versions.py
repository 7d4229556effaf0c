"""A concept's version, and whether a measurement still stands."""

from collections.abc import Mapping
from dataclasses import replace

from engine.concepts.examples import short_digest
from engine.concepts.lenses import Lens
from engine.records.concepts import Measurement
from engine.records.slides import SlideRecord
from engine.store.concepts import ConceptRow
from engine.store.measurements import MeasurementRow


def version_of(concept: ConceptRow, slides: Mapping[str, SlideRecord]) -> str:
    """The same examples give the same version, so undoing a change brings its measurements back."""
    examples = sorted(
        (one.example_id, one.verdict, (one.place and slides[one.place.slide_id].mpp) or 0)
        for one in concept.examples
        if one.place is None or one.place.slide_id in slides
    )
    return short_digest(repr((examples, concept.threshold)).encode())[:8]


def basis_of(lens: Lens, slide_id: str) -> str:
    """All that a slide's measurements rest on, beside the concepts themselves."""
    searched = lens.searched
    member = searched.snapshot.members[searched.embedding_set.name].get(slide_id)
    slide = searched.snapshot.slides.get(slide_id)
    # A slide that gains its pixels keeps its vectors, but its tissue is then seen.
    state = slide and (slide.mpp, slide.has_pixels)
    return short_digest(repr((lens.recipe, member and member.key, state)).encode())


def as_it_stands(
    row: MeasurementRow, lens: Lens, concepts: Mapping[str, tuple[str, str]]
) -> Measurement:
    """With today's names, and marked if out of date. `concepts` gives names and versions by id."""
    current = row.basis == basis_of(lens, row.measurement.slide_id) and all(
        key in concepts and concepts[key][1] == version for key, version in row.versions.items()
    )
    others = (concepts[key][0] for key in row.versions if key in concepts and key != row.concept_id)
    return replace(
        row.measurement,
        concept=concepts[row.concept_id][0],
        measured_with=tuple(sorted(others)),
        out_of_date=not current,
    )
