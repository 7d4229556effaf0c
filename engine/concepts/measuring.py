"""Measuring concepts on slides: all in one pass over each, and only where that is due."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.concepts.areas import Contest, Holding, divide, holding, outline_round
from engine.concepts.familiarity import Familiarity
from engine.concepts.features import Features, ScoreMap
from engine.concepts.learning import Learner
from engine.concepts.maps import ConceptMap, keep_map
from engine.concepts.stored_features import StoredFeatures
from engine.concepts.versions import basis_of, stands, version_of
from engine.errors import SlideScoutError
from engine.progress import OnProgress, Progress, portion, step_of
from engine.records.concepts import EVEN_ODDS, Measurement
from engine.records.slides import Failure
from engine.slides.tissue import Tissue
from engine.store.concepts import ConceptRow
from engine.store.measurements import MeasurementRow, MeasurementTable

_COMMIT_SECONDS = 3
_VECTORS_AN_EXAMPLE = 30
"""Learning one takes about as long as measuring so much of a slide."""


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
        self,
        learner: Learner,
        features: Features,
        concepts: Sequence[ConceptRow],
        on_progress: OnProgress,
    ) -> None:
        self._features, self._concepts, self._searched = features, concepts, features.searched
        stages = (step_of(on_progress, number, len(concepts)) for number in range(len(concepts)))
        self.contest = Contest(
            concepts, [learner.model(features, one, next(stages)) for one in concepts]
        )
        stored = StoredFeatures(features.searched, learner.tables)
        self._familiarities = [Familiarity(stored, one) for one in concepts]
        self._versions = [version_of(one, features.searched.snapshot.slides) for one in concepts]

    def read(self, position: int, on_progress: OnProgress) -> Reading:
        """Measure one slide."""
        record = self._searched.slides[position]
        scores, tissue = self._features.score_slide(position, self.contest, on_progress)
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
                estimate=self._features.estimates,
            )
            for concept, held, familiarity, version in zip(
                self._concepts, holdings, self._familiarities, self._versions, strict=True
            )
        ]
        return Reading(scores, tissue, holdings, measurements)


def slides_due(
    features: Features, table: MeasurementTable, concepts: Sequence[ConceptRow]
) -> list[int]:
    """The positions of those that lack a standing measurement of these concepts together."""
    versions = {
        one.concept_id: version_of(one, features.searched.snapshot.slides) for one in concepts
    }
    stored = [table.of(key) for key in versions]
    return [
        position
        for position, slide in enumerate(features.searched.slides)
        if not all(
            (r := rows.get(slide.slide_id)) and stands(r, features, versions) for rows in stored
        )
    ]


def measure_due(
    learner: Learner,
    table: MeasurementTable,
    concepts: Sequence[ConceptRow],
    on_progress: OnProgress,
) -> tuple[int, list[Failure]]:
    """Measure and store what is new or out of date. Gives how many slides, and the failures."""
    features = learner.finest_features()
    searched, store = features.searched, features.searched.store
    versions = {one.concept_id: version_of(one, searched.snapshot.slides) for one in concepts}
    if not (due := slides_due(features, table, concepts)):
        return 0, []
    failures: list[Failure] = []
    pending: list[MeasurementRow] = []
    with store.writing():
        unlearnt = sum(
            len(one.examples) for one in concepts if not learner.has_learnt(features, one)
        )
        sizes = np.cumsum([unlearnt * _VECTORS_AN_EXAMPLE, *(searched.counts[due] + 1)])
        ends = sizes / sizes[-1]
        measurer = Measurer(learner, features, concepts, portion(on_progress, 0, ends[0]))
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
                basis = basis_of(features, record.slide_id)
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
    scores = reading.scores
    outline = outline_round(reading.holdings[at].mask, reading.tissue.downsample)
    own = scores.scores[..., at] + (concept.threshold - EVEN_ODDS)
    return ConceptMap(own, scores.step, scores.corner, outline)
