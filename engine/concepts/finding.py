"""A concept's best regions, and those that it is least sure of. Both come from stored vectors."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from scipy.spatial import KDTree

from engine.arrays import Array, unit_rows
from engine.concepts.model import Model
from engine.concepts.stored_features import StoredFeatures
from engine.geometry import Region
from engine.outlines import shape_of
from engine.records.regions import Hit, RegionOptions
from engine.regions.distinct import DistinctHits, most_of_a_slide
from engine.store.columns import PATIENT_KEY
from engine.store.concepts import ConceptRow

_BEST_SIDE, _UNSURE_SIDE = 224, 144
_FEWEST_SLIDES, _PROBES = 48, 8
_MOST_FIELDS = 20_000


def best_regions(
    features: StoredFeatures, concept: ConceptRow, model: Model, options: RegionOptions
) -> list[Hit]:
    """`k` regions on several slides. One that scores under the concept's threshold is `weak`."""
    searched, k = features.searched, options.k
    allowed = searched.passing(options.only)
    per_slide = most_of_a_slide(k, int(allowed.sum()), options.per_patient)
    kept = DistinctHits((), searched.snapshot.slides, per_slide, options.per_patient)
    while len(kept) < k and allowed.any():
        found = []
        for position in _likeliest_slides(features, model, allowed, max(_FEWEST_SLIDES, 2 * k)):
            allowed[position] = False
            fields = _Fields(features, model, position, _BEST_SIDE)
            merits = fields.scores * (1 - fields.bareness / 3)
            found += [(score, fields, row) for score, row in fields.apart(merits, k)]
        for score, fields, row in sorted(found, key=lambda one: -one[0]):
            kept.offer(fields.hit(row, concept.threshold), score, fields.level)
        allowed &= ~searched.columns.among(PATIENT_KEY, kept.full_patients)
    return kept.best(k)


def unsure_regions(
    features: StoredFeatures, concept: ConceptRow, model: Model, count: int
) -> list[Hit]:
    """Regions nearest to the threshold and not yet marked, from one patient after another."""
    searched = features.searched
    marked = [one.place for one in concept.examples if one.place and one.source != "archive"]
    everywhere, chance = np.ones(len(searched.slides), bool), np.random.default_rng(len(marked))
    positions = {
        *_likeliest_slides(features, model, everywhere, _FEWEST_SLIDES),
        *chance.permutation(len(everywhere))[:_FEWEST_SLIDES].tolist(),
    }
    by_patient: dict[str, list[tuple[float, Hit]]] = {}
    for position in sorted(positions):
        slide, fields = searched.slides[position], _Fields(features, model, position, _UNSURE_SIDE)
        doubt = (
            -np.abs(fields.scores - concept.threshold) - (fields.unevenness + fields.bareness) / 2
        )
        for place in (one for one in marked if one.slide_id == slide.slide_id):
            shape = shape_of(place.outline, place.region)
            doubt[shapely.contains_xy(shape, *fields.centres.T)] = -np.inf
        by_patient.setdefault(slide.patient_key, []).extend(
            (merit, fields.hit(row, concept.threshold)) for merit, row in fields.apart(doubt, count)
        )
    turns = [
        (turn / 10 - merit, hit)
        for offers in by_patient.values()
        for turn, (merit, hit) in enumerate(sorted(offers, key=lambda one: -one[0]))
    ]
    return [hit for _, hit in sorted(turns, key=lambda one: one[0])[:count]]


def _likeliest_slides(
    features: StoredFeatures, model: Model, allowed: Array, count: int
) -> Sequence[int]:
    """So that the time does not grow with the archive, the index says which slides to score."""
    if allowed.sum() <= count:
        return list(map(int, np.flatnonzero(allowed)))
    best = model.centres[np.argsort(-model(model.centres)[:, 0])[: len(model.centres) // 4 + 1]]
    probes = unit_rows(np.vstack([best.mean(axis=0), best[:: len(best) // _PROBES + 1]]))
    left, positions = allowed.copy(), list[int]()
    while len(positions) < count and left.any():
        shards = features.searched.nearest(probes, 4 * count, left).shards.T.ravel()
        found = [*dict.fromkeys(shards[shards >= 0].tolist())] or np.flatnonzero(left).tolist()
        positions += found
        left[found] = False
    return positions[:count]


class _Fields:
    """Squares of about `side` pixels round each of a slide's vectors, with their mean scores."""

    def __init__(self, features: StoredFeatures, model: Model, position: int, side: int) -> None:
        squares, found = features.scores(position, model)
        self._slide, self.level, scores = (
            features.searched.slides[position],
            squares.level,
            found[:, 0],
        )
        across = max(3, 2 * round((side / features.searched.embedding_set.stride - 1) / 2) + 1)
        self._side = max(side * squares.level, squares.side)
        if features.searched.kind.one_level:  # A patch shows just its own square.
            self._side = across * squares.side
        self.centres = squares.centres[:: len(scores) // _MOST_FIELDS + 1]
        reach = across * squares.side / 2
        _, near = KDTree(squares.centres).query(self.centres, across**2, 0, np.inf, reach)
        within = np.append(scores, np.nan)[near.reshape(len(near), -1)]
        self.scores, self.unevenness = np.nanmean(within, axis=1), np.nanstd(within, axis=1)
        filled = np.isfinite(within).sum(axis=1)
        # A field that is mostly glass is no good picture of anything.
        self.bareness = 1 - filled / filled.max()

    def apart(self, merits: Array, count: int) -> Iterator[tuple[float, int]]:
        """The merits and rows of the best fields that hardly overlap."""
        merits = merits.copy()
        for _ in range(count):
            if np.isinf(merits[row := int(merits.argmax())]):
                return
            yield float(merits[row]), row
            merits[
                np.abs(self.centres - self.centres[row]).max(axis=1) < 0.8 * self._side
            ] = -np.inf

    def hit(self, row: int, threshold: float) -> Hit:
        """A field, moved to lie within the slide."""
        bounds = np.array([self._slide.width or np.inf, self._slide.height or np.inf])
        size = np.minimum(self._side, bounds)
        centre = np.clip(self.centres[row], size / 2, bounds - size / 2)
        score = float(np.clip(self.scores[row], 0, 1))
        region = Region(*centre.tolist(), *size.tolist())
        return Hit(self._slide.slide_id, region, score, weak=score < threshold)
