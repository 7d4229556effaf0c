"""Placing imported patches on their slides, at each slide's present scale.

A slide with no pixels gets its size from them, and a plain map of them for a thumbnail.
"""

import math
import time
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from PIL import Image

from engine.arrays import Array
from engine.exchange.features import Layout
from engine.files import replacing
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.scales import working_mpp
from engine.store.catalog import Entry
from engine.store.folder import Store
from engine.store.sweep import sweep
from engine.store.vectors import ArrayName, VectorFiles

_MAP_SIDE = 1024
_MAP_TISSUE, _MAP_GLASS = 205, 244


def write_bag(files: VectorFiles, vectors: Array, layout: Layout, slide: SlideRecord) -> str:
    """Store a slide's features, and return their key. Micrometres are kept for a later scale."""
    arrays: dict[ArrayName, Array | None] = {
        "bag": vectors,
        "bag_boxes": layout.in_pixels(working_mpp(slide)),
        "bag_microns": layout.boxes if layout.in_microns else None,
    }
    return files.write({name: array for name, array in arrays.items() if array is not None})


def stored_layout(files: VectorFiles, key: str) -> Layout:
    """The boxes that `write_bag` was given."""
    if files.has(key, "bag_microns"):
        return Layout(files.read(key, "bag_microns"), in_microns=True)
    return Layout(files.boxes(key))


def place_patches(store: Store, chosen: EmbeddingSet) -> None:
    """Place the set's slides that are new, or whose scale has changed."""
    files, moved = store.vectors, False
    with store.lock("placing"), store.writing():
        asked_at, snapshot = time.time(), store.catalog.snapshot()
        entries, sizes = [], {}
        for slide_id, member in snapshot.members.get(chosen.name, {}).items():
            slide = snapshot.slides[slide_id]
            is_shown = slide.has_pixels or all(path.exists() for path in store.previews_of(slide))
            mpp = working_mpp(slide)
            if (member.mpp == mpp and is_shown) or not files.has(member.key, "bag_boxes"):
                continue
            layout, key = stored_layout(files, member.key), member.key
            if not np.array_equal(layout.in_pixels(mpp), files.boxes(key)):  # type: ignore[arg-type]
                key, moved = write_bag(files, files.bag(key), layout, slide), True
            entries.append(Entry(slide, {chosen.name: replace(member, key=key, mpp=mpp)}))
            if not slide.has_pixels:
                keys = [one[slide_id].key for one in snapshot.members.values() if slide_id in one]
                boxes = [stored_layout(files, one).in_pixels(mpp) for one in keys]
                size = _draw_map(store, slide, np.vstack([b for b in boxes if b is not None]))
                sizes[slide_id] = partial(_sized, size=size)
        store.catalog.edit(sizes)
        if entries:
            store.catalog.add([chosen], entries, asked_at)
    if moved:
        sweep(store)


def covered(boxes: Array, extent: tuple[int, int], size: tuple[int, int]) -> Array:
    """Which pixels of a `size` picture of a slide of that `extent` lie under a patch."""
    mask = np.zeros(size[::-1], np.uint8)
    for left, top, right, bottom in box_edges(boxes, extent, size).tolist():
        mask[top:bottom, left:right] = 1
    return mask.astype(bool)


def box_edges(boxes: Array, extent: tuple[int, int], size: tuple[int, int]) -> Array:
    """Each patch's left, top, right and bottom in that picture. Beyond it, a patch has no area."""
    zoom, reach = np.divide(size, extent), boxes[:, 2:] / 2
    low = np.rint((boxes[:, :2] - reach) * zoom)
    high = np.maximum(np.rint((boxes[:, :2] + reach) * zoom), low + 1)
    return np.hstack([low, high]).clip(0, size * 2).astype(int)


def _sized(slide: SlideRecord, size: tuple[int, int]) -> SlideRecord:
    return slide if slide.has_pixels else replace(slide, width=size[0], height=size[1])


def _draw_map(store: Store, slide: SlideRecord, boxes: Array) -> tuple[int, int]:
    """Write the thumbnail and the mask, and return the size of the slide that they cover."""
    width, height = (math.ceil(end) for end in (boxes[:, :2] + boxes[:, 2:] / 2).max(0).clip(1))
    zoom = _MAP_SIDE / max(width, height)
    mask = covered(boxes, (width, height), (math.ceil(width * zoom), math.ceil(height * zoom)))
    grey = np.where(mask, np.uint8(_MAP_TISSUE), np.uint8(_MAP_GLASS))
    pictures = (cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), "JPEG"), (mask * np.uint8(255), "PNG")
    for path, (pixels, image_format) in zip(store.previews_of(slide), pictures, strict=True):
        with replacing(path) as unfinished:
            Image.fromarray(pixels).save(unfinished, image_format, quality=88, compress_level=1)
    return width, height
