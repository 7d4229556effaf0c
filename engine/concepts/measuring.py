"""Measuring concepts on slides: all in one pass over each, and only where that is due."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.concepts.areas import Contest, Holding, divide, holding, outline_round
from engine.concepts.cells import CellLens
from engine.concepts.familiarity import Familiarity
from engine.concepts.learning import Learner
from engine.concepts.lenses import Lens, ScoreMap
from engine.concepts.maps import ConceptMap, keep_map
from engine.concepts.stored import StoredLens
from engine.concepts.versions import basis_of, stands, version_of
from engine.errors import SlideScoutError
from engine.pictures import open_indexed
from engine.progress import OnProgress, Progress, portion, step_of
from engine.records.concepts import EVEN_ODDS, Measurement
from engine.records.slides import Failure
from engine.sets.grid import tissue_share
from engine.slides.query import resized, shrunk_size
from engine.slides.tissue import Tissue, detect_tissue
from engine.store.concepts import ConceptRow
from engine.store.measurements import MeasurementRow, MeasurementTable

_COMMIT_SECONDS = 3
_VECTORS_AN_EXAMPLE = 30
"""Learning one takes about as long as measuring so much of a slide."""
_PIXELS_A_SQUARE = 8
"""Stored vectors are too coarse for a finer mask to add anything."""


@dataclass(frozen=True)
class Reading:
    """A slide's scores and tissue, what each concept holds of it, and their figures."""

    scores: ScoreMap
    tissue: Tissue
    holdings: list[Holding]
    measurements: list[Measurement]


class Measurer:
    """Some concepts, learnt and ready to compete on any slide of the set."""

    def __init__(
        self, learner: Learner, lens: Lens, concepts: Sequence[ConceptRow], on_progress: OnProgress
    ) -> None:
        self._lens, self._concepts, self._searched = lens, concepts, lens.searched
        stages = (step_of(on_progress, number, len(concepts)) for number in range(len(concepts)))
        self.contest = Contest(
            concepts, [learner.model(lens, one, next(stages)) for one in concepts]
        )
        stored = StoredLens(lens.searched, learner.tables)
        self._familiarities = [Familiarity(stored, one) for one in concepts]
        self._versions = [version_of(one, lens.searched.snapshot.slides) for one in concepts]

    def read(self, position: int, on_progress: OnProgress) -> Reading:
        """Measure one slide."""
        record = self._searched.slides[position]
        scores, tissue = self._scored(position, on_progress)
        winners, counted = divide(scores, tissue, self.contest)
        square, total = (scores.step / tissue.downsample) ** 2, int(counted.sum())
        holdings = [
            holding(winners == at + 1, counted, square) for at in range(len(self._concepts))
        ]

        def mm2(pixels: int) -> float | None:
            return record.mpp and pixels * (record.mpp * tissue.downsample / 1000) ** 2

        measurements = [
            Measurement(
                slide_id=record.slide_id,
                concept=concept.name,
                # Rounded down, so that shares never add up to more than 1.
                share=math.floor(int(held.mask.sum()) / max(total, 1) * 2**20) / 2**20,
                area_mm2=mm2(int(held.mask.sum())),
                tissue_mm2=mm2(total),
                foci=held.foci,
                largest_focus_mm2=mm2(held.largest),
                unfamiliar=not familiarity.knows(position),
                version=version,
                measured_with=tuple(sorted(o.name for o in self._concepts if o is not concept)),
                estimate=isinstance(self._lens, StoredLens),
            )
            for concept, held, familiarity, version in zip(
                self._concepts, holdings, self._familiarities, self._versions, strict=True
            )
        ]
        return Reading(scores, tissue, holdings, measurements)

    def _scored(self, position: int, on_progress: OnProgress) -> tuple[ScoreMap, Tissue]:
        lens, record = self._lens, self._searched.slides[position]
        if isinstance(lens, CellLens):
            with open_indexed(self._searched.store, record) as slide:
                tissue, level = detect_tissue(slide), lens.level(slide, record)
                ys, xs = ((np.arange(count) + 0.5) * level.step for count in level.cells)
                wanted = tissue_share(tissue, xs, ys, level.step) > 0
                return lens.score(level, wanted, self.contest, on_progress), tissue
        assert isinstance(lens, StoredLens)
        scores = lens.score(position, self.contest)
        return scores, kept_tissue(lens, position, scores)


def kept_tissue(lens: Lens, position: int, scores: ScoreMap) -> Tissue:
    """The mask that the archive keeps of a slide. With no pixels, the patches are the tissue."""
    record = lens.searched.slides[position]
    if (kept := lens.pictures.mask(record.slide_id)) is None:
        left, top = np.divide(scores.corner, scores.step / 2).clip(0).round().astype(int)
        seen = np.isfinite(scores.scores[..., 0]).repeat(2, 0).repeat(2, 1)
        return Tissue(np.pad(seen, ((top, 0), (left, 0))), np.empty((0, 0, 3)), scores.step / 2)
    wanted = min(scores.step / _PIXELS_A_SQUARE, min(record.width, record.height) / 32)
    size = shrunk_size((record.width, record.height), max(wanted, record.width / kept.shape[1]))
    return Tissue(resized(kept[..., 0], size) > 127, np.empty((0, 0, 3)), record.width / size[0])


def slides_due(lens: Lens, table: MeasurementTable, concepts: Sequence[ConceptRow]) -> list[int]:
    """The positions of those that lack a standing measurement of these concepts together."""
    versions = {one.concept_id: version_of(one, lens.searched.snapshot.slides) for one in concepts}
    stored = [table.of(key) for key in versions]
    return [
        position
        for position, slide in enumerate(lens.searched.slides)
        if not all((r := rows.get(slide.slide_id)) and stands(r, lens, versions) for rows in stored)
    ]


def measure_due(
    learner: Learner,
    table: MeasurementTable,
    concepts: Sequence[ConceptRow],
    on_progress: OnProgress,
) -> tuple[int, list[Failure]]:
    """Measure and store what is new or out of date. Gives how many slides, and the failures."""
    lens = learner.finest_lens()
    searched, store = lens.searched, lens.searched.store
    versions = {one.concept_id: version_of(one, searched.snapshot.slides) for one in concepts}
    if not (due := slides_due(lens, table, concepts)):
        return 0, []
    failures: list[Failure] = []
    pending: list[MeasurementRow] = []
    with store.writing():
        unlearnt = sum(len(one.examples) for one in concepts if not learner.has_learnt(lens, one))
        sizes = np.cumsum([unlearnt * _VECTORS_AN_EXAMPLE, *(searched.counts[due] + 1)])
        ends = sizes / sizes[-1]
        measurer = Measurer(learner, lens, concepts, portion(on_progress, 0, ends[0]))
        committed = time.monotonic()
        try:
            for position, start, end in zip(due, ends, ends[1:], strict=False):
                record = searched.slides[position]
                on_progress(Progress(float(start), f"Measuring {record.slide_id}"))
                try:
                    reading = measurer.read(position, portion(on_progress, start, end))
                except SlideScoutError as error:
                    failures.append(Failure(str(store.path_of(record)), str(error)))
                    continue
                basis = basis_of(lens, record.slide_id)
                for at, one in enumerate(concepts):
                    row = MeasurementRow(one.concept_id, versions, basis, reading.measurements[at])
                    keep_map(searched, row, concept_map(reading, at, one))
                    pending.append(row)
                if time.monotonic() - committed > _COMMIT_SECONDS:
                    table.add(pending, searched.snapshot.slides)
                    pending, committed = [], time.monotonic()
        finally:
            table.add(pending, searched.snapshot.slides)
    return len(due) - len(failures), failures


def concept_map(reading: Reading, at: int, concept: ConceptRow) -> ConceptMap:
    """What is kept of the concept at that place in a reading."""
    scores, outline = (
        reading.scores,
        outline_round(reading.holdings[at].mask, reading.tissue.downsample),
    )
    own = scores.scores[..., at] + (concept.threshold - EVEN_ODDS)
    return ConceptMap(own, scores.step, scores.corner, outline)
