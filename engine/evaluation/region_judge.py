"""Scoring one region method's answer to one query."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from engine.arrays import unit_rows
from engine.encoders.loading import load_window_encoder
from engine.evaluation.metrics import precision_scores, region_scores
from engine.evaluation.region_methods import RegionMethod
from engine.evaluation.region_queries import RegionQuery
from engine.evaluation.trials import site_of
from engine.geometry import iou
from engine.pictures import is_in_place, open_indexed
from engine.records.regions import EVERY_SLIDE, Hit, SlideFilter
from engine.records.runs import HITS, Place, Trial
from engine.records.slides import SlideRecord
from engine.sets.opened import OpenSet
from engine.sets.windows import WINDOW
from engine.store.snapshot import Snapshot


def other_patients(slide: SlideRecord) -> SlideFilter:
    """The filter that leaves out that slide's patient."""
    return SlideFilter(exclude_patient=slide.patient_or_id)


def places_of(snapshot: Snapshot, hits: Iterable[Hit | RegionQuery]) -> tuple[Place, ...]:
    """Hits or queries, as a trial keeps them."""
    return tuple(
        Place(hit.slide_id, snapshot.slide(hit.slide_id).label, hit.region) for hit in hits
    )


class Judge:
    """Scores every method's hits alike: by geometry, and by the set's encoder."""

    def __init__(self, searched: OpenSet) -> None:
        self._searched = searched
        chosen = searched.embedding_set
        self._encoder = load_window_encoder(chosen.encoder, chosen.weights_path, optimised=True)
        labelled = {(slide.label, slide.patient_key) for slide in searched.slides if slide.label}
        self._patients_with = Counter(label for label, _ in labelled)

    def trial(
        self, name: str, method: RegionMethod, query: RegionQuery, mpp: float | None
    ) -> Trial:
        snapshot = self._searched.snapshot
        slide = snapshot.slide(query.slide_id)
        started = time.perf_counter()
        hits = method(query.image, mpp, HITS, EVERY_SLIDE)
        seconds = time.perf_counter() - started
        overlaps = [
            iou(hit.region, query.region) if hit.slide_id == query.slide_id else 0.0 for hit in hits
        ]
        scores = region_scores(overlaps, self._similarities(query, hits)) | {"mTPQ": seconds}
        others: tuple[Place, ...] = ()
        if self._patients_with[slide.label or ""] > 1:
            others = places_of(snapshot, method(query.image, mpp, HITS, other_patients(slide)))
            scores |= precision_scores(slide.label, [place.label for place in others])
        asked, *found = places_of(snapshot, [query, *hits])
        return Trial(name, asked, slide.patient_key, site_of(slide), scores, tuple(found), others)

    def _similarities(self, query: RegionQuery, hits: Sequence[Hit]) -> list[float]:
        """Each hit's cosine to the true region, as the slide has it and not as it was altered."""
        searched, crops = self._searched, []
        readable = [is_in_place(searched.store, searched.snapshot.slide(h.slide_id)) for h in hits]
        regions: list[Hit | RegionQuery] = [query, *compress(hits, readable)]
        for one in regions:
            with open_indexed(searched.store, searched.snapshot.slide(one.slide_id)) as slide:
                crops.append(slide.read_region(one.region, (WINDOW, WINDOW)))
        vectors = unit_rows(self._encoder.embed(np.stack(crops)))
        cosines = np.zeros(len(hits))
        cosines[np.flatnonzero(readable)] = np.clip(vectors[1:] @ vectors[0], -1, 1)
        return list(map(float, cosines))
