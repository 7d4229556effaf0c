"""The `dense` method's encoding: each tissue pixel goes through the encoder once a scale."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from engine.arrays import Array
from engine.encoders.interfaces import DenseEncoder
from engine.hardware import usable_cores
from engine.sets.grid import plan_anchors, tissue_share
from engine.sets.tiling import Tile, cover
from engine.progress import OnProgress, Progress
from engine.sets.keypoints import (
    FINEST_SIZE,
    detect_keypoints,
    stored_vectors,
    strongest_in_groups,
)
from engine.sets.pooling import REACH, pool_grid, window_weights
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue

_KEYPOINT_MARGIN = 24
_KEYPOINT_SQUARE = 32
_KEYPOINTS_A_SQUARE = 4


@dataclass(frozen=True)
class DenseVectors:
    """`places` holds each anchor's level-0 x, y and its rung's downsample, finest rung first.

    `frames` holds each keypoint's level-0 x, y and diameter, and its angle.
    """

    pooled: Array
    places: Array
    keypoints: Array
    frames: Array


@dataclass(frozen=True)
class _Rung:
    """One scale of a slide, in that scale's pixels."""

    downsample: float
    coarsest: bool
    tissue_cells: Array
    xs: Array
    ys: Array
    anchor_rows: Array
    """For each point of the anchor grid, its row among all of the slide's anchors, or -1."""


@dataclass(frozen=True)
class _TileVectors:
    anchor_rows: Array
    sums: Array
    weights: Array
    keypoints: Array
    frames: Array


def encode_dense(
    slide: Slide,
    tissue: Tissue,
    encoder: DenseEncoder,
    downsamples: Sequence[float],
    stride: int,
    on_progress: OnProgress,
) -> DenseVectors:
    """Anchors and keypoints of a slide's tissue at each of `downsamples`."""
    rungs, places = _plan_rungs(slide, tissue, encoder.cell, downsamples, stride)
    margin = math.ceil(encoder.margin / encoder.cell)
    work = [
        (rung, tile)
        for rung in rungs
        for tile in cover(rung.tissue_cells, encoder.tile // encoder.cell - 2 * margin, margin)
    ]
    done = np.cumsum([tile.rows * tile.columns for _, tile in work])
    sums = np.zeros((len(places), encoder.width), np.float32)
    weights = np.zeros(len(places), np.float32)
    keypoints, frames = [], []
    for number, encoded in enumerate(_encode_tiles(slide, encoder, work)):
        sums[encoded.anchor_rows] += encoded.sums
        weights[encoded.anchor_rows] += encoded.weights
        keypoints.append(encoded.keypoints)
        frames.append(encoded.frames)
        on_progress(Progress(float(done[number] / done[-1]), f"Encoding {slide.path.name}"))
    sums /= np.maximum(weights, 1e-6)[:, None]
    return DenseVectors(
        sums.astype(np.float16), places, np.concatenate(keypoints), np.concatenate(frames)
    )


def _plan_rungs(
    slide: Slide, tissue: Tissue, cell: int, downsamples: Sequence[float], stride: int
) -> tuple[list[_Rung], Array]:
    rungs, places = [], np.empty((0, 3), np.float32)
    for downsample in downsamples:
        sides = slide.width / downsample, slide.height / downsample
        xs, ys, kept = plan_anchors(slide, tissue, downsample, stride)
        anchor_rows = np.where(kept, len(places) + np.cumsum(kept).reshape(kept.shape) - 1, -1)
        rows, columns = np.nonzero(kept)
        found = np.column_stack([xs[columns], ys[rows], np.ones(len(rows))]) * downsample
        places = np.concatenate([places, found.astype(np.float32)])
        step = cell * downsample
        centres = [(np.arange(max(1, round(side / cell))) + 0.5) * step for side in sides]
        cells = tissue_share(tissue, centres[0], centres[1], step) > 0
        rungs.append(_Rung(downsample, downsample == downsamples[-1], cells, xs, ys, anchor_rows))
    return rungs, places


def _encode_tiles(
    slide: Slide, encoder: DenseEncoder, work: Sequence[tuple[_Rung, Tile]]
) -> Iterator[_TileVectors]:
    """Encode on every core, in order, with few tiles in flight."""
    threads = min(usable_cores(), 12)
    pending: deque[Future[_TileVectors]] = deque()
    # Idle BLAS threads spin, and would take the cores from the tiles.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for rung, tile in work:
            pending.append(pool.submit(_encode_tile, slide, encoder, rung, tile))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _encode_tile(slide: Slide, encoder: DenseEncoder, rung: _Rung, tile: Tile) -> _TileVectors:
    cell = encoder.cell
    spare_cells = math.ceil(encoder.margin / cell)
    margin = max(spare_cells * cell, _KEYPOINT_MARGIN)
    corner = np.array([tile.left, tile.top]) * cell
    x, y = (corner - margin) * rung.downsample
    size = (tile.columns * cell + 2 * margin, tile.rows * cell + 2 * margin)
    pixels = slide.read(x, y, size, rung.downsample)
    counted = rung.tissue_cells[tile.cells]

    trim = margin - spare_cells * cell
    features = encoder.feature_map(pixels[trim : size[1] - trim, trim : size[0] - trim])
    features = features[spare_cells:, spare_cells:][: tile.rows, : tile.columns]
    near_x = slice(*np.searchsorted(rung.xs, corner[0] + [-REACH, tile.columns * cell + REACH]))
    near_y = slice(*np.searchsorted(rung.ys, corner[1] + [-REACH, tile.rows * cell + REACH]))
    anchor_rows = rung.anchor_rows[near_y, near_x]
    kept = anchor_rows >= 0
    sums, weights = pool_grid(
        features,
        counted.astype(np.float32),
        window_weights(rung.ys[near_y], corner[1], tile.rows, cell),
        window_weights(rung.xs[near_x], corner[0], tile.columns, cell),
    )

    found = detect_keypoints(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 1)
    cells = np.floor((found.frames[:, :2] - margin) / cell).astype(int)
    wanted = np.all((cells >= 0) & (cells < (tile.columns, tile.rows)), axis=1)
    wanted[wanted] = counted[cells[wanted, 1], cells[wanted, 0]]
    if not rung.coarsest:
        # Larger keypoints belong to the next rung, which sees all that surrounds them.
        wanted &= found.frames[:, 2] < 2 * FINEST_SIZE
    found = found[wanted]
    squares = (found.frames[:, :2] - margin + corner) // _KEYPOINT_SQUARE @ (1, 1 << 24)
    found = found[strongest_in_groups(found.strengths, squares, _KEYPOINTS_A_SQUARE)]
    frames = found.frames * (*[rung.downsample] * 3, 1) + (x, y, 0, 0)
    return _TileVectors(
        anchor_rows[kept],
        sums[kept],
        weights[kept],
        stored_vectors(found.descriptors),
        frames.astype(np.float32),
    )
