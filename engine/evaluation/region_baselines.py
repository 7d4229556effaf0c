"""URICA's three baselines. The paper does not define Slide and Sample: these are our reading."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from engine.arrays import Array, Pixels, unit_rows
from engine.encoders.loading import load_window_encoder
from engine.geometry import Region
from engine.index.exact import nearest
from engine.pictures import is_in_place, open_indexed
from engine.progress import OnProgress, Progress
from engine.records.regions import Hit, SlideFilter
from engine.sets.opened import OpenSet
from engine.sets.windows import WINDOW
from engine.slides.query import prepare_query, resized

_SAMPLED_SIDES = (448, 896)
_ANCHORS_A_SAMPLE = 12
_MOST_SAMPLES = 200
_TILE_NEIGHBOURS = 20


class StoredRegions:
    """Embeds a fixed list of regions of each slide, and returns those nearest to the query."""

    def __init__(self, searched: OpenSet, on_progress: OnProgress, *, sampled: bool) -> None:
        embedding_set = searched.embedding_set
        self._encoder = load_window_encoder(
            embedding_set.encoder, embedding_set.weights_path, optimised=True
        )
        self._searched = searched
        self._regions: list[tuple[str, Region]] = []
        vectors = []
        for position, record in enumerate(searched.slides):
            on_progress(Progress(position / len(searched.slides), f"Encoding {record.slide_id}"))
            if not is_in_place(searched.store, record):
                continue
            anchors = searched.vectors(position)
            places = anchors.places[anchors.places[:, 2] == anchors.levels[0]].astype(float)
            rng = np.random.default_rng(int(record.content_id[:16], 16))
            regions = _samples(places, rng) if sampled else [_tissue_box(places)]
            with open_indexed(searched.store, record) as slide:
                crops = [slide.read_region(region, (WINDOW, WINDOW)) for region in regions]
            vectors.append(unit_rows(self._encoder.embed(np.stack(crops))))
            self._regions += [(record.slide_id, region) for region in regions]
        self._vectors = np.concatenate(vectors)

    def __call__(
        self, image: Pixels, mpp: float | None, k: int, only: SlideFilter
    ) -> Sequence[Hit]:
        """The nearest stored regions. The query's scale plays no part."""
        query = unit_rows(self._encoder.embed(resized(image, (WINDOW, WINDOW))[None]))
        owners = [self._searched.positions[slide_id] for slide_id, _ in self._regions]
        allowed = self._searched.passing(only)[owners]
        scores, rows = nearest(self._vectors, query, k, allowed)
        return [
            Hit(self._regions[row][0], self._regions[row][1], float(s))
            for s, row in zip(scores[0], rows[0], strict=True)
            if row >= 0
        ]


def adjacent(
    searched: OpenSet, image: Pixels, mpp: float | None, k: int, only: SlideFilter
) -> Sequence[Hit]:
    """Match the query's tiles, and join those that touch on the best slide into upright boxes."""
    height, width = image.shape[:2]
    found = searched.nearest(
        _tile_vectors(searched, image, mpp),
        _TILE_NEIGHBOURS,
        searched.passing(only),
    )
    valid = found.shards >= 0
    if not valid.any():
        return []
    position = int(np.bincount(found.shards[valid], found.scores[valid]).argmax())
    places, scores = found.payload[found.shards == position], found.scores[found.shards == position]
    side = WINDOW * float(np.median(places[:, 2]))
    cells = (places[:, :2] // side).astype(int)
    grid = np.zeros(cells.max(axis=0) + 1)
    np.add.at(grid, tuple(cells.T), scores + 1)
    groups, _ = ndimage.label(grid)
    hits = []
    for number, (across, down) in enumerate(ndimage.find_objects(groups), 1):
        area = (across.stop - across.start) * (down.stop - down.start) * side**2
        zoom = math.sqrt(area / (width * height))
        x, y = ((span.start + span.stop) * side / 2 for span in (across, down))
        region = Region(x, y, width * zoom, height * zoom)
        score = float(grid[groups == number].sum())
        hits.append(Hit(searched.slides[position].slide_id, region, score))
    return sorted(hits, key=lambda hit: -hit.score)[:k]


def _tile_vectors(searched: OpenSet, image: Pixels, mpp: float | None) -> Array:
    """The query's tiles, in the set's own features."""
    shrink = searched.embedding_set.mpp / mpp if mpp else 1.0
    query = prepare_query(image, "The query", mpp)
    embedded = searched.embed(query, shrink / query.shrink)
    _, one_a_tile = np.unique(
        embedded.points // (WINDOW * embedded.shrink), axis=0, return_index=True
    )
    return embedded.vectors[one_a_tile]


def _tissue_box(places: Array) -> Region:
    low, high = places[:, :2].min(axis=0), places[:, :2].max(axis=0)
    width, height = (high - low + WINDOW / 2 * places[0, 2]).tolist()
    x, y = ((low + high) / 2).tolist()
    return Region(x, y, width, height)


def _samples(places: Array, rng: np.random.Generator) -> list[Region]:
    count = min(math.ceil(len(places) / _ANCHORS_A_SAMPLE), _MOST_SAMPLES)
    regions = []
    for x, y, downsample in places[rng.choice(len(places), count, replace=False)].tolist():
        width, height = (rng.uniform(*_SAMPLED_SIDES, 2) * downsample).tolist()
        regions.append(Region(x, y, width, height, rng.uniform(-180, 180)))
    return regions
