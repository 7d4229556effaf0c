"""From scores to the tissue that each concept holds: its area, its foci and its outline."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt

from engine.arrays import Array
from engine.concepts.features import ScoreMap, shades_of
from engine.concepts.model import Model
from engine.records.concepts import EVEN_ODDS
from engine.slides import masks
from engine.slides.tissue import Tissue
from engine.store.concepts import ConceptRow

_SMALLEST_FOCUS = 0.5
"""Of a square of the score map."""
_BLANK_ODDS = 2.0
_BAND_ROWS = 256


@dataclass(frozen=True)
class Contest:
    """Concepts that are measured together, each with its model."""

    concepts: Sequence[ConceptRow]
    models: Sequence[Model]

    def __call__(self, rows: Array) -> Array:
        """Each concept's score, even at its threshold, and last that of not being tissue."""
        scores = np.stack([model(rows) for model in self.models], axis=-1)
        shift = [EVEN_ODDS - concept.threshold for concept in self.concepts]
        knowing = [len(model.blank_shades) > 0 for model in self.models]
        blank = scores[..., 1, knowing].sum(axis=-1, keepdims=True) / max(1, sum(knowing))
        return np.concatenate([scores[..., 0, :] + shift, blank], axis=-1, dtype=np.float32)

    @property
    def blank_shades(self) -> Array | None:
        """How likely each shade is not to be tissue, if any concept was told."""
        told = [model.blank_shades for model in self.models if len(model.blank_shades)]
        return np.mean(told, axis=0) if told else None

    @property
    def rivals(self) -> Array:
        """Which concepts have each other's examples as counter-examples. Each is its own rival."""
        liked, unliked = (
            [
                {one.example_id for one in row.examples if one.verdict == verdict}
                for row in self.concepts
            ]
            for verdict in ("like", "unlike")
        )
        told = np.array([[bool(theirs & own) for theirs in liked] for own in unliked])
        return np.asarray((told & told.T) | np.eye(len(told), dtype=bool))


@dataclass(frozen=True)
class Holding:
    """What one concept holds of a slide, in the pixels of its tissue's mask."""

    mask: Array
    foci: int
    largest: int


def divide(scores: ScoreMap, tissue: Tissue, contest: Contest) -> tuple[Array, Array]:
    """For each pixel of the mask: the concept that wins it, from 1, or 0; and if it is tissue."""
    known = np.isfinite(scores.scores[..., 0])
    away, nearest = distance_transform_edt(~known, return_indices=True)
    filled = np.dstack([scores.scores[tuple(nearest)], away > 1.5]).astype(np.float32)
    zoom = tissue.downsample / scores.step
    rivals, blank_shades = contest.rivals, contest.blank_shades
    winners, counted = np.zeros(tissue.mask.shape, np.uint8), tissue.mask.copy()
    for top in range(0, len(winners), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        shift = np.array([0.5, top + 0.5]) * zoom - np.divide(scores.corner, scores.step) - 0.5
        matrix, size = np.column_stack([zoom * np.eye(2), shift]), winners[band].shape[::-1]
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        *own, blank, unseen = (
            cv2.warpAffine(layer, matrix, size, None, flags, cv2.BORDER_REPLICATE)
            for layer in cv2.split(filled)
        )
        winners[band] = _winners(np.dstack(own), rivals)
        counted[band] &= unseen < 0.5
        if blank_shades is not None:
            smooth = cv2.GaussianBlur(tissue.overview[band], (0, 0), max(0.3, 1 / (16 * zoom)))
            counted[band] &= _odds(blank_shades[shades_of(smooth)]) * _odds(blank) < _BLANK_ODDS
    return winners * tissue.mask, counted


def holding(won: Array, counted: Array, square: float) -> Holding:
    """The part of the tissue that was `won`, less specks. A score's `square` has so many pixels."""
    count, labels = cv2.connectedComponents(won.astype(np.uint8))
    areas = np.bincount(labels[counted], minlength=count)
    # All that a tiny image has is no speck.
    kept = areas >= max(1, min(_SMALLEST_FOCUS * square, 0.05 * counted.sum()))
    kept[0] = False
    mask = (masks.chosen_parts(labels, kept) > 0) & counted
    return Holding(mask, int(kept.sum()), int(areas[kept].max(initial=0)))


def outline_round(mask: Array, downsample: float) -> shapely.Geometry:
    """The mask's polygons with their holes, in level-0 pixels."""
    # Contours run through pixels' centres, so they are traced on a grid of the pixels' corners.
    corners = cv2.dilate(np.pad(mask, (0, 1)).astype(np.uint8), np.ones((2, 2), np.uint8))
    contours, family = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings: dict[int, list[Array]] = {}
    for number, contour in enumerate(contours):
        parent = family[0, number, 3]
        if len(contour) >= 3:
            rings.setdefault(number if parent < 0 else parent, []).append(
                contour[:, 0] * downsample
            )
    polygons = shapely.MultiPolygon([(outer, holes) for outer, *holes in rings.values()])
    whole = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    return shapely.simplify(whole, 0.7 * downsample)


def _winners(scores: Array, rivals: Array) -> Array:
    """The best concept takes a spot if it is likelier than being none of it and its rivals."""
    best = scores.argmax(axis=-1)
    rest = 1 - (scores.clip(0) * rivals[best]).sum(axis=-1)
    return np.asarray(np.where(scores.max(axis=-1) > rest, best + 1, 0))


def _odds(chances: Array) -> Array:
    chances = chances.clip(0.03, 0.97)
    return np.asarray(chances / (1 - chances))
