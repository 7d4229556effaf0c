"""The `urica` method's encoding: one 224 px window for each anchor, as published."""

import numpy as np

from engine.arrays import Array, unit_rows
from engine.encoders.interfaces import WindowEncoder
from engine.sets.grid import plan_anchors
from engine.progress import OnProgress, Progress
from engine.sets.windows import WINDOW
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue

_BLOCK = 8


def encode_windows(
    slide: Slide,
    tissue: Tissue,
    encoder: WindowEncoder,
    downsample: float,
    stride: int,
    on_progress: OnProgress,
) -> tuple[Array, Array]:
    """Unit embeddings at the anchors that `dense` has at this scale, and their places."""
    xs, ys, kept = plan_anchors(slide, tissue, downsample, stride)
    rows, columns = np.nonzero(kept)
    vectors = np.empty((len(rows), encoder.width), np.float16)
    # Neighbouring windows share most of their pixels, so those are decoded once.
    blocks = rows // _BLOCK * len(xs) + columns // _BLOCK
    order = np.argsort(blocks, kind="stable")
    done = 0
    for block in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        top, left = rows[block].min(), columns[block].min()
        offsets = np.column_stack([columns[block] - left, rows[block] - top]) * stride
        width, height = offsets.max(axis=0) + WINDOW
        x, y = (np.array([xs[left], ys[top]]) - WINDOW / 2) * downsample
        pixels = slide.read(x, y, (int(width), int(height)), downsample)
        windows = np.stack([pixels[dy : dy + WINDOW, dx : dx + WINDOW] for dx, dy in offsets])
        vectors[block] = unit_rows(encoder.embed(windows))
        done += len(block)
        on_progress(Progress(done / len(rows), f"Encoding {slide.path.name}"))
    places = np.column_stack([xs[columns], ys[rows], np.ones(len(rows))]) * downsample
    return vectors, places.astype(np.float32)
