"""A concept's scores over a slide, to be looked at."""

import cv2
import numpy as np

from engine.concepts.features import Features, ScoreMap
from engine.records.concepts import Overlay

_LONGEST_SIDE = 1024


def overlay_of(features: Features, position: int, scores: ScoreMap, *, estimate: bool) -> Overlay:
    """The first of the scores, smoothed, and cut to the tissue."""
    own, tissue = scores.scores[..., 0].astype(np.float32), features.kept_tissue(position, scores)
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
