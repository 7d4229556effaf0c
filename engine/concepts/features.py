"""What concepts are learnt from: features computed from pixels, or those that a set stores."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.concepts.windows import Window
from engine.geometry import Region
from engine.pictures import Pictures
from engine.progress import OnProgress
from engine.records.concepts import Example
from engine.sets.opened import OpenSet
from engine.slides.query import resized, shrunk_size
from engine.slides.tissue import Tissue
from engine.store.concepts import ConceptTables

SHADES = 32
MOST_ROWS = 512
"""Of one example."""
_PIXELS_A_SQUARE = 8
"""Stored vectors are too coarse for a finer mask to add anything."""
_FULL_AREA = 512.0**2
"""An example of more pixels than this counts for no more."""

Scorer = Callable[[Array], Array]


@dataclass(frozen=True)
class Samples:
    """Rows of features from one example, and the pixels that each stands for.

    `shades` counts its pixels from the darkest to the palest.
    """

    rows: Array
    weights: Array
    shades: Array

    @classmethod
    def of(cls, rows: Array, weights: Array, area: float, shades: Array | None = None) -> "Samples":
        """Few enough of those rows, which together stand for that `area`."""
        if len(rows) > MOST_ROWS:
            # Rows that the example barely touches say little.
            chance = np.random.default_rng(0)
            kept = np.argsort(chance.exponential(size=len(rows)) / np.sqrt(weights))[:MOST_ROWS]
            rows, weights = rows[kept], np.sqrt(weights[kept])
        area = min(area, _FULL_AREA)
        shades = np.zeros(SHADES) if shades is None else shades * area / max(shades.sum(), 1)
        return cls(rows.astype(np.float16), weights * area / max(weights.sum(), 1e-9), shades)


@dataclass(frozen=True)
class ScoreMap:
    """Scores, shaped (rows, columns, scores) and NaN where nothing was seen.

    A square's side is `step` level-0 pixels, and the first starts at `corner`.
    """

    scores: Array
    step: float
    corner: tuple[float, float] = (0.0, 0.0)


class Features:
    """All concepts of an archive are learnt at one scale, so that they can share one pass."""

    name: str
    needs_kernel: bool
    """Whether they are too few for a straight line to part tissue types."""
    estimates: bool
    """Whether they are too coarse for what they measure to be more than an estimate."""

    def __init__(self, searched: OpenSet, tables: ConceptTables) -> None:
        self.searched, self._tables, self.pictures = searched, tables, Pictures(searched.store)
        self.mpp = searched.finest_common_mpp

    @property
    def recipe(self) -> str:
        """Text that changes whenever the features do."""
        raise NotImplementedError

    def samples(self, examples: Sequence[Example]) -> Iterator[Samples]:
        """The features of each example."""
        raise NotImplementedError

    def windows(self, examples: Sequence[Example]) -> Iterator[list[Window]]:
        """Each example's pixels, as far as these features have any."""
        raise NotImplementedError

    def score_slide(
        self, position: int, scorer: Scorer, on_progress: OnProgress
    ) -> tuple[ScoreMap, Tissue]:
        """The scores of all of a slide's tissue, and that tissue."""
        raise NotImplementedError

    def score_view(self, position: int, scorer: Scorer, view: Region) -> ScoreMap | None:
        """Scores of what is in view that are finer than an estimate, if they can come at once."""
        return None

    def emphases(self, width: int) -> list[Array]:
        """Guesses at how much each feature counts. The first suits a few marks."""
        return [np.ones(width, np.float32)]

    def sees(self, example: Example) -> bool:
        """Whether an example is a picture, or on a slide of this set."""
        return example.place is None or example.place.slide_id in self.searched.positions

    def window_of(self, picture: Example) -> Window:
        """An example that is a picture, at the concepts' scale."""
        window = Window.decoded(self._tables.picture(picture.example_id))
        shrink = self.mpp / (picture.mpp or self.mpp)
        return window if math.isclose(shrink, 1, rel_tol=0.02) else window.shrunk(shrink)

    def kept_tissue(self, position: int, scores: ScoreMap) -> Tissue:
        """The archive's mask of a slide. With no pixels, the patches are the tissue."""
        record = self.searched.slides[position]
        if (kept := self.pictures.mask(record.slide_id)) is None:
            left, top = np.divide(scores.corner, scores.step / 2).clip(0).round().astype(int)
            seen = np.isfinite(scores.scores[..., 0]).repeat(2, 0).repeat(2, 1)
            return Tissue(np.pad(seen, ((top, 0), (left, 0))), np.empty((0, 0, 3)), scores.step / 2)
        wanted = min(scores.step / _PIXELS_A_SQUARE, min(record.width, record.height) / 32)
        size = shrunk_size((record.width, record.height), max(wanted, record.width / kept.shape[1]))
        return Tissue(
            resized(kept[..., 0], size) > 127, np.empty((0, 0, 3)), record.width / size[0]
        )


def shades_of(pixels: Array) -> Array:
    """Each pixel's paleness, as a number under `SHADES`. Every stain takes away some green."""
    return np.asarray(pixels[..., 1] // (256 // SHADES))
