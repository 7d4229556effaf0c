"""A concept's scores over a slide, to be looked at."""

import cv2
import numpy as np

from engine.concepts.cells import CellLens
from engine.concepts.lenses import Lens, ScoreMap
from engine.concepts.measuring import kept_tissue
from engine.concepts.model import Model
from engine.geometry import Region
from engine.pictures import open_indexed
from engine.progress import ignore_progress
from engine.records.concepts import Overlay

_MOST_CELLS = 128**2
_LONGEST_SIDE = 1024


def scores_in_view(lens: CellLens, model: Model, position: int, view: Region) -> ScoreMap | None:
    """Fine scores of what is in view, or None if that is too much to encode while someone waits."""
    record = lens.searched.slides[position]
    with open_indexed(lens.searched.store, record) as slide:
        level, corners = lens.level(slide, record), np.array(view.corners)
        left, top = (corners.min(axis=0) // level.step).clip(0).astype(int)
        right, bottom = (corners.max(axis=0) // level.step + 1).clip(0).astype(int)
        wanted = np.zeros(level.cells, bool)
        wanted[top:bottom, left:right] = True
        if not 0 < wanted.sum() <= _MOST_CELLS:
            return None
        scores = lens.score(level, wanted, model, ignore_progress).scores[top:bottom, left:right]
    return ScoreMap(scores, level.step, (float(left * level.step), float(top * level.step)))


def overlay_of(lens: Lens, position: int, scores: ScoreMap, *, estimate: bool) -> Overlay:
    """The first of the scores, smoothed, and cut to the tissue."""
    own, tissue = scores.scores[..., 0].astype(np.float32), kept_tissue(lens, position, scores)
    zoom = int(np.clip(_LONGEST_SIDE / max(own.shape), 1, 8))
    sums, seen = (
        cv2.resize(layer, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
        for layer in (np.nan_to_num(own), np.isfinite(own).astype(np.float32))
    )
    rows, columns = (
        ((start + (np.arange(count) + 0.5) * scores.step / zoom) / tissue.downsample).astype(int)
        for start, count in zip(scores.corner[::-1], seen.shape, strict=True)
    )
    height, width = tissue.mask.shape
    shown = np.pad(tissue.mask, (0, 1))[np.ix_(rows.clip(0, height), columns.clip(0, width))]
    smooth = np.where(shown & (seen > 0.01), sums / np.maximum(seen, 0.01), np.nan)
    size = own.shape[1] * scores.step, own.shape[0] * scores.step
    return Overlay(smooth.clip(0, 1), (*scores.corner, *size), estimate)
