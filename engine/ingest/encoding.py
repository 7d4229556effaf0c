"""From one slide file to its arrays. Nothing here opens the catalog, so any worker can run it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from engine.arrays import Array
from engine.encoders.loading import load_dense_encoder, load_window_encoder
from engine.errors import SlideScoutError
from engine.files import replacing
from engine.sets.anchors import DenseVectors, encode_dense
from engine.sets.pairs import sample_differences
from engine.ingest.windows import encode_windows
from engine.progress import OnProgress, ignore_progress
from engine.records.slides import EmbeddingSet, Member, SlideRecord
from engine.sets.compaction import compact, saves_room
from engine.sets.scales import ladder, working_mpp
from engine.sets.projection import Projection
from engine.slides.identity import file_stamp
from engine.slides.opening import open_slide
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue, detect_tissue
from engine.store.catalog import Entry
from engine.store.vectors import ArrayName, VectorFiles

_PREVIEW_SIDE = 1024
_BAG_PATCH = 120
_SMALLEST_BAG = 12
_LARGEST_BAG = 4000
_LARGE_SET_ANCHORS = 300_000


@dataclass(frozen=True)
class EncodedSlide:
    """A slide's record, completed from its file, with its arrays and tissue."""

    slide: SlideRecord
    arrays: Mapping[ArrayName, Array]
    tissue: Tissue


@dataclass(frozen=True)
class EncodingTask:
    """One slide to encode and where to put it. `projection` is given if the set's is final."""

    path: Path
    slide: SlideRecord
    embedding_set: EmbeddingSet
    projection: Projection | None
    vectors: VectorFiles
    thumbnail_path: Path
    mask_path: Path


def run_task(task: EncodingTask, on_progress: OnProgress = ignore_progress) -> Entry:
    """Encode a slide and write its files, leaving only the catalog's commit to be done."""
    encoded = encode_slide(
        task.path, task.slide, task.embedding_set, on_progress, pairs=task.projection is None
    )
    arrays = dict(encoded.arrays)
    if task.projection is not None:
        arrays["anchors"] = task.projection.apply(arrays.pop("pooled")).astype(np.float16)
    elif "pooled" in arrays and saves_room(arrays["pooled"]):
        compacted = compact(arrays.pop("pooled"), arrays["pairs"])
        arrays |= {"codes": compacted.codes, "basis": compacted.basis}
    save_previews(encoded.tissue, task.thumbnail_path, task.mask_path)
    slide = encoded.slide
    counts = len(arrays["places"]), len(arrays.get("frames", ()))
    return Entry(slide, Member(slide.slide_id, task.vectors.write(arrays), *counts, slide.mpp))


def encode_slide(
    path: Path,
    record: SlideRecord,
    embedding_set: EmbeddingSet,
    on_progress: OnProgress = ignore_progress,
    *,
    pairs: bool = False,
) -> EncodedSlide:
    """Encode a file for a region set without storing anything."""
    with open_slide(path) as slide:
        if slide.mpp is not None and record.mpp_source in ("unknown", "option"):
            record = replace(record, mpp=slide.mpp, mpp_source="file")
        tissue = detect_tissue(slide)
        if not tissue.mask.any():
            raise SlideScoutError(
                f"{path}: no tissue was found. Check that it is a brightfield image of a section."
            )
        if embedding_set.method == "urica":
            arrays = _urica_arrays(slide, tissue, record, embedding_set, on_progress)
        else:
            arrays = _dense_arrays(slide, tissue, record, embedding_set, on_progress, pairs)
        record = replace(
            record,
            width=slide.width,
            height=slide.height,
            origin=slide.origin,
            warnings=tuple(slide.warnings),
        )
    if record.file_stamp and file_stamp(path) != record.file_stamp:
        raise SlideScoutError(
            f"{path}: the file changed while it was read. Index it again once it is fully copied."
        )
    return EncodedSlide(record, arrays, tissue)


def save_previews(tissue: Tissue, thumbnail_path: Path, mask_path: Path) -> None:
    """Write the small pictures that the dashboard shows without opening the slide."""
    for pixels, path, image_format in (
        (tissue.overview, thumbnail_path, "JPEG"),
        (tissue.mask.astype(np.uint8) * 255, mask_path, "PNG"),
    ):
        image = Image.fromarray(pixels)
        image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE), Image.Resampling.BOX)
        with replacing(path) as partial:
            image.save(partial, image_format, quality=88, compress_level=1)


def load_encoder_of(embedding_set: EmbeddingSet) -> None:
    """Load a set's encoder now, so that missing weights stop a run once and not at each slide."""
    load = load_window_encoder if embedding_set.method == "urica" else load_dense_encoder
    load(embedding_set.encoder, embedding_set.weights_path)


def _urica_arrays(
    slide: Slide,
    tissue: Tissue,
    record: SlideRecord,
    embedding_set: EmbeddingSet,
    on_progress: OnProgress,
) -> dict[ArrayName, Array]:
    encoder = load_window_encoder(embedding_set.encoder, embedding_set.weights_path)
    downsample = embedding_set.mpp / working_mpp(record)
    anchors, places = encode_windows(
        slide, tissue, encoder, downsample, embedding_set.stride, on_progress
    )
    return {"anchors": anchors, "places": places}


def _dense_arrays(
    slide: Slide,
    tissue: Tissue,
    record: SlideRecord,
    embedding_set: EmbeddingSet,
    on_progress: OnProgress,
    pairs: bool,
) -> dict[ArrayName, Array]:
    encoder = load_dense_encoder(embedding_set.encoder, embedding_set.weights_path)
    downsamples = ladder(slide.width, slide.height, record.mpp, embedding_set.mpp)
    dense = encode_dense(slide, tissue, encoder, downsamples, embedding_set.stride, on_progress)
    in_bag = _bag_rows(dense, embedding_set.mpp / working_mpp(record), embedding_set.stride)
    arrays: dict[ArrayName, Array] = {
        "pooled": dense.pooled,
        "places": dense.places,
        "keypoints": dense.keypoints,
        "frames": dense.frames,
        "bag": dense.pooled[in_bag],
        "bag_boxes": dense.places[in_bag] * np.array([1, 1, _BAG_PATCH], np.float32),
    }
    if pairs:
        # Among very many small images, more views would cost more than the images and add nothing.
        one_view = embedding_set.fitted_on >= _LARGE_SET_ANCHORS and not saves_room(dense.pooled)
        arrays["pairs"] = sample_differences(
            slide, tissue, encoder, dense, record.content_id, one_view=one_view
        )
    return arrays


def _bag_rows(dense: DenseVectors, downsample: float, stride: int) -> Array:
    """Anchors far enough apart to serve slide search as patches, at the set's scale if it can."""
    rungs = np.unique(dense.places[:, 2])
    for rung in rungs[: np.argmin(np.abs(np.log(rungs / downsample))) + 1][::-1]:
        rows = np.flatnonzero(dense.places[:, 2] == rung)
        if len(rows) >= _SMALLEST_BAG:
            break
    if len(rows) < 16 * _SMALLEST_BAG:
        return rows
    step = max(round(_BAG_PATCH / stride), int(np.ceil(np.sqrt(len(rows) / _LARGEST_BAG))))
    points = dense.places[rows, :2]
    on_grid = np.rint((points - points[0]) / (stride * rung)).astype(int) % step == 0
    return rows[on_grid.all(axis=1)]
