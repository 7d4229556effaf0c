"""Fine-tuning an encoder on the archive's labels, which yields a new named encoder."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine.arrays import Array
from engine.encoders.table import ENCODERS
from engine.errors import SlideScoutError
from engine.ingest.encoding import open_section
from engine.learning.bags import sample_rows
from engine.learning.labels import label_key
from engine.learning.splits import inner_fold, split_slides, unseen
from engine.notes import Remedy
from engine.pictures import require_in_place
from engine.progress import OnProgress, Progress, portion
from engine.pytorch import fetch_torch
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.patches import patch_boxes, patch_set, read_patches
from engine.sets.teachers import seen_slides
from engine.store.bank import BankTables
from engine.store.folder import Store

_MOST_PATCHES = 4000
"""About 800 MB of pixels."""
_MOST_PATCHES_A_SLIDE = 64


@dataclass(frozen=True)
class FineTuned:
    """The new encoder, with balanced accuracies on patients who neither taught nor stopped it."""

    name: str
    weights: str
    slides: int
    patches: int
    accuracy_before: float
    accuracy: float
    notes: tuple[str, ...]


def finetune_encoder(
    store: Store,
    encoder: str,
    weights: Path | None,
    name: str,
    target: str,
    seed: int,
    on_progress: OnProgress,
) -> FineTuned:
    """Give each sampled patch its slide's label. Slides and patients of `test` are left out."""
    snapshot = store.catalog.snapshot()
    taken = {*ENCODERS, *(known.encoder.lower() for known in snapshot.sets.values())}
    if not name.strip() or name.lower() in taken:
        raise SlideScoutError(f"The new encoder cannot be named {name!r}. Give it an unused name.")
    grid = patch_set(snapshot, encoder, weights)
    weights = grid.weights_path
    slides = [slide for slide in snapshot.slides.values() if slide.has_pixels]
    if not slides:
        raise SlideScoutError("Fine-tuning needs slides with pixels.", Remedy.ADD_SLIDES)
    fold = split_slides(slides, target, seed).folds[0]
    inherited = seen_slides(store, snapshot, grid)
    scored, unscored = unseen(slides, fold.validation, inherited)
    inner = inner_fold(slides, fold.train, target, seed)
    random = np.random.default_rng(seed)
    positions = sample_rows(np.union1d(fold.train, scored), _MOST_PATCHES, random)
    patches, owners, notes = _sample_patches(
        store,
        [slides[position] for position in positions],
        grid,
        random,
        portion(on_progress, 0, 0.1),
    )

    fetch_torch(portion(on_progress, 0.1, 1))
    from engine.encoders.finetuning import Parts, finetune

    labels = np.array([label_key(slides[position], target) for position in positions[owners]])
    parts = (inner.train, inner.validation, scored)
    rows = Parts(*(np.flatnonzero(np.isin(positions[owners], part)) for part in parts))
    path = store.folder / "encoders" / f"{uuid.uuid4().hex}.safetensors"
    report = finetune(
        encoder, weights, patches, labels, rows, path, seed, portion(on_progress, 0.1, 1)
    )
    learnt_from = {slides[at].slide_id for at in np.setdiff1d(positions[owners], scored)}
    BankTables(store.database).save_learnt_from(path.name, learnt_from | inherited)
    # An empty set is how the archive remembers which weights go by this name.
    store.catalog.save_set(patch_set(snapshot, name, path))
    accuracies = report.accuracy_before, report.accuracy
    counts = len(learnt_from), len(patches) - len(rows.scored)
    return FineTuned(name, str(path), *counts, *accuracies, (*notes, *unscored))


def _sample_patches(
    store: Store,
    slides: list[SlideRecord],
    grid: EmbeddingSet,
    random: np.random.Generator,
    on_progress: OnProgress,
) -> tuple[Array, Array, tuple[str, ...]]:
    """Pixels, the position of each patch's slide, and a note on each slide that was unreadable."""
    quota = min(_MOST_PATCHES_A_SLIDE, _MOST_PATCHES // len(slides))
    patches = np.empty((quota * len(slides), grid.stride, grid.stride, 3), np.uint8)
    owners: list[int] = []
    notes = []
    for number, slide in enumerate(slides):
        on_progress(Progress(number / len(slides), f"Sampling {slide.slide_id}"))
        try:
            require_in_place(store, slide)
            with open_section(store.path_of(slide), replace(slide, file_stamp="")) as section:
                boxes = sample_rows(patch_boxes(section, grid), quota, random)
                pixels = read_patches(section.slide, boxes, grid.stride)
        except SlideScoutError as error:
            notes.append(f"Left out: {error}")
            continue
        patches[len(owners) : len(owners) + len(pixels)] = pixels
        owners += [number] * len(pixels)
    return patches[: len(owners)], np.array(owners, int), tuple(notes)
