"""Tissue as the encoder's own cells, each with its surroundings. Nothing of them is stored."""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import groupby

import cv2
import numpy as np
from cachetools import LRUCache
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

from engine.arrays import Array, Pixels
from engine.concepts.features import SHADES, Features, Samples, ScoreMap, Scorer, shades_of
from engine.concepts.staining import STAINING_WIDTH, staining
from engine.concepts.windows import MARGIN, Level, Window, windows_on
from engine.encoders.digests import check_weights
from engine.encoders.interfaces import DenseEncoder
from engine.encoders.loading import load_dense_encoder
from engine.geometry import Region
from engine.hardware import usable_cores
from engine.pictures import open_indexed
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records.concepts import Example
from engine.records.slides import SlideRecord
from engine.sets.grid import tissue_share
from engine.sets.scales import working_mpp
from engine.sets.tiling import Tile, cover
from engine.slides.slide import Slide
from engine.slides.tissue import Tissue, detect_tissue

_SURROUNDINGS = 2.0
_EMPHASES = ((0.3, 1.0), (1.0, 0.4))
"""On a cell and on its surroundings: for broad stretches of tissue, and for thin ones."""
_STAINING_EMPHASIS = 2.0
_CELLS_AN_EXAMPLE = 4096
_MOST_CELLS_IN_VIEW = 128**2
_TURNS = ((0, False), (1, True), (2, False), (3, True))

_kept: LRUCache[object, Samples] = LRUCache(2**27, lambda samples: samples.rows.nbytes + 1)
"""So that one more example costs only its own encoding."""
_keeping = threading.Lock()


class PixelFeatures(Features):
    """Fine enough for an outline."""

    name, needs_kernel, estimates = "cells", False, False

    @property
    def recipe(self) -> str:
        chosen = self.searched.embedding_set
        return f"{self.name} {chosen.name} {self.mpp:.3g}"

    @cached_property
    def _network(self) -> DenseEncoder:
        check_weights(chosen := self.searched.embedding_set)
        return load_dense_encoder(chosen.encoder, chosen.weights_path)

    def emphases(self, width: int) -> list[Array]:
        own = np.repeat([1, _STAINING_EMPHASIS], [width // 2 - STAINING_WIDTH, STAINING_WIDTH])
        return [np.outer(pair, own).ravel() for pair in _EMPHASES]

    def windows(self, examples: Sequence[Example]) -> Iterator[list[Window]]:
        """Those of one slide should follow each other."""
        for slide_id, group in groupby(examples, lambda one: one.place and one.place.slide_id):
            if slide_id is None:
                yield from ([self.window_of(picture)] for picture in group)
                continue
            record, mask = self.searched.snapshot.slide(slide_id), self.pictures.mask(slide_id)
            with open_indexed(self.searched.store, record) as slide:
                for example in group:
                    assert example.place is not None
                    tissue = None if mask is None or example.verdict == "ignore" else mask[..., 0]
                    yield list(windows_on(self._level(slide, record), example.place, tissue))

    def samples(self, examples: Sequence[Example]) -> Iterator[Samples]:
        with _keeping:
            known = [_kept.get(self._key(example)) for example in examples]
        new = self.windows([one for one, kept in zip(examples, known, strict=True) if not kept])
        encoded: LRUCache[object, Array] = LRUCache(len(_TURNS))
        for example, samples in zip(examples, known, strict=True):
            if samples is None:
                samples = self._samples(next(new), encoded)
                with _keeping:
                    _kept[self._key(example)] = samples
            yield samples

    def score_slide(
        self, position: int, scorer: Scorer, on_progress: OnProgress
    ) -> tuple[ScoreMap, Tissue]:
        record = self.searched.slides[position]
        with open_indexed(self.searched.store, record) as slide:
            tissue, level = detect_tissue(slide), self._level(slide, record)
            ys, xs = ((np.arange(count) + 0.5) * level.step for count in level.cells)
            wanted = tissue_share(tissue, xs, ys, level.step) > 0
            return self._score(level, wanted, scorer, on_progress), tissue

    def score_view(self, position: int, scorer: Scorer, view: Region) -> ScoreMap | None:
        record = self.searched.slides[position]
        with open_indexed(self.searched.store, record) as slide:
            level, corners = self._level(slide, record), np.array(view.corners)
            left, top = (corners.min(axis=0) // level.step).clip(0).astype(int)
            right, bottom = (corners.max(axis=0) // level.step + 1).clip(0).astype(int)
            wanted = np.zeros(level.cells, bool)
            wanted[top:bottom, left:right] = True
            if not 0 < wanted.sum() <= _MOST_CELLS_IN_VIEW:
                return None
            scores = self._score(level, wanted, scorer, ignore_progress).scores
        corner = float(left * level.step), float(top * level.step)
        return ScoreMap(scores[top:bottom, left:right], level.step, corner)

    def _level(self, slide: Slide, record: SlideRecord) -> Level:
        return Level(slide, self.mpp / working_mpp(record), self._network.cell)

    def _score(self, level: Level, wanted: Array, scorer: Scorer, report: OnProgress) -> ScoreMap:
        """Score the `wanted` cells of a slide, a tile at a time on every core."""

        def scored(tile: Tile) -> Array:
            pixels, seen = level.read(tile)
            return scorer(self._features(pixels)[tile.within(seen).cells])

        tiles = cover(wanted, self._network.tile // level.cell - 2 * MARGIN, MARGIN)
        width = scorer(np.zeros((1, self._width), np.float32)).shape[1]
        scores = np.full((*level.cells, width), np.nan, np.float16)
        pool = ThreadPoolExecutor(min(usable_cores(), 12))
        try:
            with threadpool_limits(1, "blas"):
                for done, (tile, found) in enumerate(
                    zip(tiles, pool.map(scored, tiles), strict=True)
                ):
                    scores[tile.cells] = found
                    report(Progress((done + 1) / len(tiles), f"Measuring {level.slide.path.name}"))
        finally:
            pool.shutdown(cancel_futures=True)
        return ScoreMap(scores, level.step)

    @property
    def _width(self) -> int:
        return 2 * (self._network.width + STAINING_WIDTH)

    def _key(self, example: Example) -> object:
        slide = example.place and self.searched.snapshot.slide(example.place.slide_id)
        state = slide and (slide.content_id, slide.mpp)
        return self.recipe, example.example_id, example.verdict == "ignore", example.mpp, state

    def _samples(self, windows: Sequence[Window], encoded: LRUCache[object, Array]) -> Samples:
        """The encoder sees a turned picture a little differently, so a small one teaches again."""
        cell, rows, weights = self._network.cell, [], []
        cells = sum(window.held.size for window in windows) / cell**2
        turns = _TURNS[: max(1, int(_CELLS_AN_EXAMPLE / max(cells, 1)))]
        shades = np.zeros(SHADES)
        for window in windows:
            shades += np.bincount(shades_of(window.pixels)[window.held], minlength=SHADES)
            name = hashlib.blake2b(window.pixels.tobytes()).digest()
            for turn, mirrored in turns:
                pixels, held = (
                    np.rot90(layer, turn)[:, :: -1 if mirrored else 1]
                    for layer in (window.pixels, window.held)
                )
                if (name, turn) not in encoded:
                    encoded[name, turn] = self._features(pixels, alone=True)
                features = encoded[name, turn]
                held = np.pad(held, [(0, -side % cell) for side in held.shape]).astype(np.float32)
                share = cv2.resize(held, features.shape[1::-1], interpolation=cv2.INTER_AREA)
                rows.append(features[share > 0])
                weights.append(share[share > 0])
        if not rows:
            return Samples.of(np.empty((0, self._width)), np.empty(0), 0)
        return Samples.of(np.concatenate(rows), np.concatenate(weights), shades.sum(), shades)

    def _features(self, pixels: Pixels, *, alone: bool = False) -> Array:
        padding = [(0, -side % self._network.cell) for side in pixels.shape[:2]]
        padded = np.pad(pixels, (*padding, (0, 0)), mode="symmetric")
        own = self._network.feature_map(padded, alone=alone)
        # The root keeps ink and folds from outweighing all else.
        own = np.copysign(np.sqrt(np.abs(own)), own)
        own = np.concatenate([own, staining(padded, self._network.cell)], axis=2)
        round_about = gaussian_filter(own, _SURROUNDINGS, radius=MARGIN, axes=(0, 1))
        return np.concatenate([own, round_about], axis=2)
