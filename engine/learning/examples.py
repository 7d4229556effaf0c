"""Labelled bags, cut down to what training may hold in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.learning.bags import Bags, Standardiser, fit_standardiser, sample_rows
from engine.learning.discriminant import summarise
from engine.learning.labels import LabelSpace, label_space
from engine.learning.splits import Fold, Split
from engine.progress import OnProgress, Progress
from engine.records.slides import SlideRecord

HELD_PATCHES = 1_000_000
"""Over all slides: 512 MB at the standardiser's width, as float16."""


@dataclass(frozen=True)
class Examples:
    """The training and validation slides. `folds` and every array count along `slides`.

    `patches` holds each slide's standardised sample in turn: `sizes` rows from `starts`.
    `summaries` are of the whole bags.
    """

    slides: list[SlideRecord]
    folds: tuple[Fold, ...]
    labels: LabelSpace
    codes: Array
    standardiser: Standardiser
    patches: Array
    starts: Array
    sizes: Array
    summaries: Array

    def bag(self, position: int) -> Array:
        """One slide's sample of patches."""
        start = self.starts[position]
        return self.patches[start : start + self.sizes[position]].astype(np.float32)


def gather_examples(
    slides: Sequence[SlideRecord], bags: Bags, split: Split, seed: int, on_progress: OnProgress
) -> Examples:
    """Read the split's bags one at a time. Its test slides are not touched."""
    random = np.random.default_rng(seed)
    used = np.union1d(split.train, split.validation)
    standardiser = fit_standardiser(bags, split.train, random)
    quota = max(1, HELD_PATCHES // len(used))
    # Pages that are never written cost no memory.
    patches = np.empty((quota * len(used), standardiser.matrix.shape[1]), np.float16)
    summaries, ends = [], [0]
    for done, position in enumerate(used):
        on_progress(Progress(done / len(used), "Reading features"))
        bag = standardiser.apply(bags[position])
        summaries.append(summarise(bag))
        sample = sample_rows(bag, quota, random)
        ends.append(ends[-1] + len(sample))
        patches[ends[-2] : ends[-1]] = np.clip(sample, -1e3, 1e3)
    labels = label_space([slides[position] for position in split.train], split.target)
    chosen = [slides[position] for position in used]
    return Examples(
        slides=chosen,
        folds=tuple(
            Fold(np.searchsorted(used, fold.train), np.searchsorted(used, fold.validation))
            for fold in split.folds
        ),
        labels=labels,
        codes=labels.codes(chosen),
        standardiser=standardiser,
        patches=patches[: ends[-1]],
        starts=np.array(ends[:-1]),
        sizes=np.diff(ends),
        summaries=np.array(summaries),
    )
