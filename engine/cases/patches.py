"""Slide search patch by patch: attention maps, matching pairs, and one patch as the query."""

from pathlib import Path

import numpy as np
from PIL import Image

from engine.arrays import Array, Pixels, unit_rows
from engine.cases.banks import Banks, OpenBank
from engine.cases.explaining import matching_patches
from engine.errors import SlideScoutError
from engine.geometry import Region
from engine.index.exact import nearest
from engine.learning.labels import stated
from engine.limits import check_hit_count
from engine.progress import OnProgress, Progress, ignore_progress
from engine.records.cases import AttentionMap, Patch, PatchHit, PatchPair, doubt_fields
from engine.sets.kinds import kind_of
from engine.sets.roles import set_for
from engine.slides.images import load_image
from engine.store.folder import Store

PatchQuery = str | Path | bytes | Image.Image | Pixels | tuple[str, int]
"""An image of one patch, or a slide's id with the position of one of its patches."""


class SlidePatches:
    """Works on patch features as they are stored, with no aggregation."""

    def __init__(self, store: Store, banks: Banks) -> None:
        self._store, self._banks = store, banks

    def attention(self, slide_id: str, *, embedding_set: str | None = None) -> AttentionMap:
        """Which patches of a slide its vector and label rest on."""
        opened = self._banks.holding([slide_id], embedding_set)
        key = _key(opened, slide_id)
        weights = _attention(opened, self._store.vectors.bag(key))
        return AttentionMap(weights, self._store.vectors.boxes(key), opened.model is not None)

    def pairs(
        self, first: str, second: str, *, count: int = 4, embedding_set: str | None = None
    ) -> list[PatchPair]:
        """The best-matching pairs among the well-attended patches of two slides."""
        opened = self._banks.holding([first, second], embedding_set)
        one, other = (self._store.vectors.bag(_key(opened, name)) for name in (first, second))
        attention = _attention(opened, one), _attention(opened, other)
        return [
            PatchPair(self._patch(opened, first, left), self._patch(opened, second, right), score)
            for left, right, score in matching_patches((one, other), attention, count)
        ]

    def similar(
        self,
        patch: PatchQuery,
        *,
        k: int = 5,
        site: str | None = None,
        include_own_patient: bool = False,
        embedding_set: str | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> list[PatchHit]:
        """Patch mode: the `k` slides whose best patch is closest, by cosine, to this one."""
        check_hit_count(k)
        if isinstance(patch, tuple):
            opened = self._banks.holding([patch[0]], embedding_set)
            vector, own = self._stored_vector(opened, *patch), opened.row(patch[0])
            allowed = opened.bank.other_patients(opened.bank.slides[own]) | include_own_patient
            allowed[own] = False
        else:
            snapshot = self._store.catalog.snapshot()
            chosen = set_for(snapshot, "slide", embedding_set, lambda s: kind_of(s).from_pixels)
            opened = self._banks.get(chosen.name)
            vector = kind_of(chosen).embed_patch(chosen, load_image(patch))
            allowed = np.ones(len(opened.members), bool)
        if site:
            allowed &= opened.bank.sharing("site", site)
        rows, best = np.flatnonzero(allowed).tolist(), []
        for done, row in enumerate(rows):
            on_progress(Progress(done / len(rows), "Comparing patches"))
            bag = unit_rows(self._store.vectors.bag(opened.members[row].key))
            scores, found = nearest(bag, unit_rows(vector[None]), 1)
            best.append((min(1.0, float(scores[0, 0])), row, int(found[0, 0])))
        return [self._hit(opened, *found) for found in sorted(best, reverse=True)[:k]]

    def _stored_vector(self, opened: OpenBank, slide_id: str, index: int) -> Array:
        bag = self._store.vectors.bag(_key(opened, slide_id))
        if not 0 <= index < len(bag):
            raise SlideScoutError(f"{slide_id} has no patch {index}. Choose 0 to {len(bag) - 1}.")
        return bag[index]

    def _hit(self, opened: OpenBank, score: float, row: int, index: int) -> PatchHit:
        slide = opened.bank.slides[row]
        labels = stated(slide, opened.target), opened.bank.predicted(row)[0]
        doubts = doubt_fields(opened.bank.predictions([row])[0])
        return PatchHit(self._patch(opened, slide.slide_id, index), score, *labels, **doubts)

    def _patch(self, opened: OpenBank, slide_id: str, index: int) -> Patch:
        boxes = self._store.vectors.boxes(_key(opened, slide_id))
        if boxes is None:
            return Patch(slide_id, index, None)
        x, y, side = boxes[index].tolist()
        return Patch(slide_id, index, Region(x, y, side, side))


def _key(opened: OpenBank, slide_id: str) -> str:
    return opened.members[opened.row(slide_id)].key


def _attention(opened: OpenBank, bag: Array) -> Array:
    return opened.model.attention(bag) if opened.model else np.full(len(bag), 1 / len(bag))
