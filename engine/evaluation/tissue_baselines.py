"""What similar tissue is set against: a plain embedding of each image, or of each square."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from engine.arrays import Array, unit_rows
from engine.encoders.loading import load_window_encoder
from engine.geometry import Region, whole_region
from engine.outlines import distances_to
from engine.pictures import Pictures, open_indexed
from engine.progress import OnProgress, Progress
from engine.records.regions import Hit, SlideRegion
from engine.records.slides import SlideRecord
from engine.sets.opened import OpenSet
from engine.sets.scales import working_mpp
from engine.sets.windows import WINDOW
from engine.slides.images import load_image
from engine.slides.query import resized
from engine.store.folder import Store

_BATCH = 16


def tissue_fields(
    store: Store, slides: Sequence[SlideRecord], microns: float | None
) -> list[SlideRegion]:
    """Each slide whole or, given a side, in a grid of squares that are at least half tissue."""
    if microns is None:
        return [SlideRegion(s.slide_id, whole_region(s.width, s.height)) for s in slides]
    fields = []
    for slide in slides:
        side, extent = microns / working_mpp(slide), np.array([slide.width, slide.height])
        across, down = (extent // side).astype(int).tolist()
        if across and down:
            mask = load_image(store.previews_of(slide)[1])[..., 0]
            shares = cv2.resize(mask, (across, down), interpolation=cv2.INTER_AREA)
            centres = (np.argwhere(shares > 127)[:, ::-1] + 0.5) * extent / (across, down)
            fields += [
                SlideRegion(slide.slide_id, Region(x, y, side, side)) for x, y in centres.tolist()
            ]
    return fields


class PlainEmbedding:
    """The set's encoder on each field at 224 px, ranked by cosine, with nothing learnt.

    For an imported set it is the mean of the field's features, as they came.
    """

    def __init__(
        self, searched: OpenSet, fields: Sequence[SlideRegion], on_progress: OnProgress
    ) -> None:
        chosen, self._searched, self._fields = searched.embedding_set, searched, fields
        if not searched.kind.from_pixels:
            self._vectors = np.array([self._mean_features(field) for field in fields])
            return
        self._encoder = load_window_encoder(chosen.encoder, chosen.weights_path, optimised=True)
        vectors: list[Array] = []
        for slide_id, own in groupby(fields, lambda field: field.slide_id):
            regions = [field.region for field in own]
            with open_indexed(searched.store, searched.snapshot.slide(slide_id)) as slide:
                for start in range(0, len(regions), _BATCH):
                    on_progress(Progress(len(vectors) / len(fields), f"Encoding {slide_id}"))
                    batch = regions[start : start + _BATCH]
                    crops = [slide.read_region(region, (WINDOW, WINDOW)) for region in batch]
                    vectors.extend(unit_rows(self._encoder.embed(np.stack(crops))))
        self._vectors = np.array(vectors)

    def nearest(self, place: SlideRegion, allowed: Array, k: int) -> list[Hit]:
        """The `k` nearest of the fields that `allowed` marks."""
        if self._searched.kind.from_pixels:
            image = resized(Pictures(self._searched.store).cut(place), (WINDOW, WINDOW))
            query = unit_rows(self._encoder.embed(image[None]))[0]
        else:
            query = self._mean_features(place)
        rows, cosines = np.flatnonzero(allowed), self._vectors @ query
        return [
            Hit(self._fields[row].slide_id, self._fields[row].region, float(cosines[row]))
            for row in rows[np.argsort(-cosines[rows], kind="stable")[:k]]
        ]

    def _mean_features(self, place: SlideRegion) -> Array:
        searched, position = self._searched, self._searched.position(place.slide_id)
        away = distances_to(None, place.region, searched.vectors(position).places[:, :2])
        rows = np.flatnonzero(away == away.min())
        features = searched.store.vectors.read(searched.shards[position].key, "bag", rows)
        return unit_rows(features.mean(axis=0, dtype=np.float32))
