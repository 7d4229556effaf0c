"""Tissue as the vectors that the archive stores. No slide is opened."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from engine.arrays import Array
from engine.concepts.features import Features, Samples, ScoreMap, Scorer
from engine.concepts.windows import Window
from engine.outlines import shape_of
from engine.progress import OnProgress
from engine.records.concepts import Example
from engine.records.regions import SlideRegion
from engine.regions.appearances import nearest_level
from engine.slides.query import prepare_query
from engine.slides.tissue import Tissue

_PROBES = (np.indices((4, 4)).reshape(2, -1).T - 1.5) / 4
"""Points over a square of side one, which tell how much of it a shape covers."""
_MOST_PROBED, _AT_ONCE = 4096, 16384


@dataclass(frozen=True)
class Squares:
    """A slide's vectors at one level: their `rows`, level-0 `centres`, and `side`."""

    rows: Array
    centres: Array
    level: float
    side: float


class StoredFeatures(Features):
    """Coarse, but at once."""

    name, needs_kernel, estimates = "stored", True, True

    @property
    def recipe(self) -> str:
        chosen = self.searched.embedding_set
        return f"{self.name} {chosen.name} {self.mpp:.3g} {chosen.projection}"

    def squares(self, position: int) -> Squares:
        """Those of a slide that are nearest to the concepts' scale."""
        places = self.searched.vectors(position).places
        level = nearest_level(self.searched, position, self.mpp)
        rows = np.flatnonzero(places[:, 2] == level)
        return Squares(rows, places[rows, :2], level, level * self.searched.embedding_set.stride)

    def under(self, place: SlideRegion) -> tuple[Array, Array]:
        """The rows of a slide's vectors that a shape touches, and how much of each it covers."""
        squares = self.squares(self.searched.position(place.slide_id))
        shape = shape_of(place.outline, place.region)
        low, high = np.reshape(shape.bounds, (2, 2)) + np.array([[-0.5], [0.5]]) * squares.side
        near = np.flatnonzero(((squares.centres > low) & (squares.centres < high)).all(axis=1))
        near = np.sort(np.random.default_rng(0).permutation(near)[: 16 * _MOST_PROBED])
        centres, half = squares.centres[near], squares.side / 2
        shapely.prepare(shape)
        probes = centres[:, None] + squares.side * _PROBES
        covered = shapely.contains_xy(shape, probes[..., 0], probes[..., 1]).mean(axis=1)
        if not covered.any():  # A thin stroke passes between the probes.
            boxes = shapely.box(*(centres - half).T, *(centres + half).T)
            covered = shapely.intersects(shape, boxes) / len(_PROBES)
        return squares.rows[near[covered > 0]], covered[covered > 0]

    def samples(self, examples: Sequence[Example]) -> Iterator[Samples]:
        square = self.searched.embedding_set.stride**2
        for example in examples:
            if example.place:
                rows, covered = self.under(example.place)
                vectors = self.searched.vectors(self.searched.position(example.place.slide_id))
                some = slice(None, None, len(rows) // _MOST_PROBED + 1)
                yield Samples.of(vectors.at(rows[some]), covered[some], covered.sum() * square)
            else:
                window = self.window_of(example)
                zoom = max(1.0, 32 / min(window.held.shape))
                window = window.shrunk(1 / zoom)
                query = prepare_query(window.pixels, "An example", None, window.held)
                found = self.searched.embed(query, zoom / query.shrink).vectors
                yield Samples.of(found, np.ones(len(found)), window.held.sum() / zoom**2)

    def windows(self, examples: Sequence[Example]) -> Iterator[list[Window]]:
        return ([] if one.place else [self.window_of(one)] for one in examples)

    def score_slide(
        self, position: int, scorer: Scorer, on_progress: OnProgress
    ) -> tuple[ScoreMap, Tissue]:
        scores = self.score_map(position, scorer)
        return scores, self.kept_tissue(position, scores)

    def scores(self, position: int, scorer: Scorer) -> tuple[Squares, Array]:
        """The scores of all of a slide's squares."""
        squares, vectors = self.squares(position), self.searched.vectors(position)
        parts = np.array_split(squares.rows, math.ceil(len(squares.rows) / _AT_ONCE))
        return squares, np.concatenate([scorer(vectors.at(rows)) for rows in parts])

    def score_map(self, position: int, scorer: Scorer) -> ScoreMap:
        """The same on a grid, where squares that are off it, or overlap, are averaged."""
        squares, found = self.scores(position, scorer)
        corner = squares.centres.min(axis=0) - squares.side / 2
        columns, rows = ((squares.centres - corner) // squares.side).astype(int).T
        sums = np.zeros((rows.max() + 1, columns.max() + 1, found.shape[1] + 1), np.float32)
        np.add.at(sums, (rows, columns), np.column_stack([found, np.ones(len(found))]))
        with np.errstate(invalid="ignore"):
            scores = sums[..., :-1] / sums[..., -1:]
        return ScoreMap(scores, squares.side, (float(corner[0]), float(corner[1])))
