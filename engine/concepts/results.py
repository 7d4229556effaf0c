"""`Archive.concepts.results`: what has been measured, as figures, tables, overlays and outlines."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from engine.concepts.cohort import figures_of, groups_by, patient_rows, slide_rows
from engine.concepts.features import ScoreMap
from engine.concepts.learning import Learner
from engine.concepts.maps import ConceptMap, map_path
from engine.concepts.overlays import overlay_of
from engine.concepts.versions import as_it_stands, version_of
from engine.errors import SlideScoutError
from engine.exchange.annotation_files import outline_file_name
from engine.exchange.areas import ClassArea, areas_geojson
from engine.exchange.headers import column_name
from engine.exchange.table_export import writing
from engine.geometry import Region
from engine.naming import several
from engine.outlines import outline_mask
from engine.records.concepts import MEASURES, Group, Measurement, Overlay, Row, colour_at
from engine.sets.opened import OpenSet
from engine.store.folder import Store
from engine.store.measurements import MeasurementTable

Names = str | Sequence[str]


class Results:
    """A measurement stays until the next, and is `out_of_date` once anything under it changes."""

    def __init__(self, store: Store, learner: Learner, table: MeasurementTable) -> None:
        self._store, self._learner, self._table = store, learner, table
        self._concepts = learner.tables
        self._standing = lru_cache(16)(self._as_they_stand)

    def by_slide(self, names: Names) -> list[Measurement]:
        """The stored measurements of one concept or several, slide by slide."""
        wanted = tuple(self._concepts.named(name).concept_id for name in several(names))
        return list(self._standing(wanted, self._store.database.revision()))

    def columns(self) -> list[str]:
        """The columns that measured concepts give to filters."""
        measured = (one for one in self._concepts.all() if self._table.of(one.concept_id))
        return [f"{column_name(one.name)}_{figure}" for one in measured for figure in MEASURES]

    def column(self, name: str) -> dict[str, float | None] | None:
        """The trusted figures of such a column, by slide, or None if no concept has it."""
        owners = {
            one.name: figure
            for one, figure in product(self._concepts.all(), MEASURES)
            if name == f"{column_name(one.name)}_{figure}"
        }
        if len(owners) > 1:
            either = " or ".join(map(repr, owners))
            raise SlideScoutError(f"{name} could be of {either}. Rename one of these concepts.")
        for concept, figure in owners.items():
            if not (found := [one for one in self.by_slide(concept) if not one.out_of_date]):
                raise SlideScoutError(
                    f"No measurement of {concept!r} is up to date. Measure it first."
                )
            return {one.slide_id: getattr(one, figure) for one in found if one.trusted}
        return None

    def groups(
        self, name: str, column: str, among: Sequence[Measurement] | None = None
    ) -> list[Group]:
        """Patients' shares by the values of a label column, from trusted slides alone.

        They come from the stored measurements, or from `among`, such as an estimate's.
        """
        name = self._concepts.named(name).name
        own = self.by_slide(name) if among is None else [m for m in among if m.concept == name]
        return groups_by(column_name(column), own, self._store.catalog.snapshot().slides)

    def table(self, measurements: Sequence[Measurement], *, by_patient: bool = False) -> list[Row]:
        """Rows with labels, for `exchange.write_table` or `exchange.to_csv`."""
        rows = patient_rows if by_patient else slide_rows
        return rows(measurements, self._store.catalog.snapshot().slides)

    def overlay(self, name: str, slide_id: str, view: Region | None = None) -> Overlay:
        """A concept's scores on a slide, as it is taught now.

        They are fine if the slide's measurement is up to date, or for a `view` of up to 2,000
        pixels a side at the concepts' scale. Otherwise they are an estimate, and come at once.
        """
        concept, features = self._learner.ready(name), self._learner.finest_features()
        position = features.searched.position(slide_id)
        measured = (one for one in self.by_slide(name) if one.slide_id == slide_id)
        if (one := next(measured, None)) and not one.out_of_date:
            kept = self._map(features.searched, one)
            scores = ScoreMap(kept.scores[..., np.newaxis], kept.step, kept.corner)
            shown = overlay_of(features, position, scores, estimate=one.estimate)
            (left, top, width, height), (rows, columns) = shown.box, shown.scores.shape
            box = Region(left + width / 2, top + height / 2, width, height)
            return replace(shown, counted=outline_mask(kept.outline.wkt, box, (columns, rows)))
        if view:
            model = self._learner.model(features, self._learner.learnable(name))
            if fine := features.score_view(position, model, view):
                return overlay_of(features, position, fine, estimate=False)
        stored = self._learner.stored_features()
        position = stored.searched.position(slide_id)
        scores = stored.score_map(position, self._learner.model(stored, concept))
        return overlay_of(stored, position, scores, estimate=True)

    def write_outlines(self, names: Names, folder: str | Path) -> int:
        """Write `SLIDE_ID.geojson`, for QuPath, of each measured slide. Gives their number."""
        count = 0
        for count, (file_name, text) in enumerate(self._outlines(names), 1):  # noqa: B007
            with writing(Path(folder).expanduser() / file_name) as partial:
                partial.write_text(text, "utf-8")
        return count

    def outlines_zip(self, names: Names) -> bytes:
        """The same files in a zip."""
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bundle:
            for file_name, text in self._outlines(names):
                bundle.writestr(file_name, text)
        return file.getvalue()

    def _as_they_stand(self, concept_ids: Sequence[str], revision: str) -> list[Measurement]:
        if not (rows := [row for key in concept_ids for row in self._table.of(key).values()]):
            return []
        features = self._learner.finest_features()
        slides = features.searched.snapshot.slides
        now = {one.concept_id: (one.name, version_of(one, slides)) for one in self._concepts.all()}
        found = (
            as_it_stands(row, features, now) for row in rows if row.measurement.slide_id in slides
        )
        return sorted(found, key=lambda one: one.slide_id)

    def _map(self, searched: OpenSet, one: Measurement) -> ConceptMap:
        row = self._table.of(self._concepts.named(one.concept).concept_id)[one.slide_id]
        try:
            return ConceptMap.load(map_path(searched, row))
        except FileNotFoundError as error:
            raise SlideScoutError(
                f"The outline of {one.concept} on {one.slide_id} has gone. Measure it again."
            ) from error

    def _outlines(self, names: Names) -> Iterator[tuple[str, str]]:
        searched, slides = self._learner.stored_features().searched, dict[str, list[Measurement]]()
        for one in self.by_slide(names):
            if not one.out_of_date:
                slides.setdefault(one.slide_id, []).append(one)
        if not slides:
            raise SlideScoutError(
                "No measurement is up to date, so there are no outlines. Measure first."
            )
        for slide_id, measurements in slides.items():
            position, areas = searched.position(slide_id), []
            for one in measurements:
                title = f"{one.concept}, version {one.version}" + ": a guess" * one.unfamiliar
                colour = colour_at(self._concepts.named(one.concept).colour)
                outline = self._map(searched, one).outline
                areas.append(ClassArea(one.concept, title, colour, outline, figures_of(one)))
            yield (
                outline_file_name(slide_id),
                areas_geojson(areas, searched.slides[position].origin),
            )
